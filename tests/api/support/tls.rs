//! The server's side of TLS, and a client's certificate. Each has signed its own.

use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ALL_VERSIONS, RootCertStore, ServerConfig, SupportedProtocolVersion};

/// A client's certificate and key, as PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
    trusted: RootCertStore,
}

impl Identity {
    pub(crate) fn new() -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = certificate_for("client.example").self_signed(&key).unwrap();
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.der().clone()).unwrap();
        Self { certificate: certificate.pem(), key: key.serialize_pem(), trusted }
    }

    pub(crate) fn pem(&self) -> String {
        [&*self.certificate, &self.key].concat()
    }

    /// An acceptor for 127.0.0.1 that takes only this client, and the acceptor's certificate as PEM.
    pub(crate) fn acceptor(
        &self,
        version: &'static SupportedProtocolVersion,
    ) -> (TlsAcceptor, String) {
        let clients = WebPkiClientVerifier::builder_with_provider(
            Arc::new(self.trusted.clone()),
            Arc::new(default_provider()),
        );
        self_signed_with(&certificate_for("127.0.0.1"), &[version], clients.build().unwrap())
    }

    /// Looks for the key as text, and as the list of bytes that `Debug` makes of its PEM or its DER.
    #[track_caller]
    pub(crate) fn assert_not_quoted_in(&self, text: &str) {
        let as_list = |bytes: &[u8]| format!("{bytes:?}").replace(['[', ']'], "");
        let der = KeyPair::from_pem(&self.key).unwrap().serialize_der();
        assert!(!text.contains(&as_list(&der)), "{text}");
        for line in self.key.lines().filter(|line| !line.starts_with("-----")) {
            assert!(!text.contains(line) && !text.contains(&as_list(line.as_bytes())), "{text}");
        }
    }
}

pub(crate) fn certificate_for(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

/// Returns an acceptor that prefers HTTP/2, and its certificate as PEM.
pub(crate) fn self_signed(certificate: &CertificateParams) -> (TlsAcceptor, String) {
    self_signed_with(certificate, ALL_VERSIONS, WebPkiClientVerifier::no_client_auth())
}

/// As [`self_signed`], with these versions of TLS and this check of its clients.
fn self_signed_with(
    certificate: &CertificateParams,
    versions: &[&'static SupportedProtocolVersion],
    clients: Arc<dyn ClientCertVerifier>,
) -> (TlsAcceptor, String) {
    let key = KeyPair::generate().unwrap();
    let certificate = certificate.self_signed(&key).unwrap();
    (acceptor(certificate.der().to_vec(), key, versions, clients), certificate.pem())
}

/// An acceptor whose certificate says that it is of X.509 version 1.
pub(crate) fn of_version_1() -> TlsAcceptor {
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    let key = KeyPair::generate().unwrap();
    let mut der = certificate_for("db.example").self_signed(&key).unwrap().der().to_vec();
    let start = der.windows(5).position(|field| field == VERSION_3).unwrap();
    der[start + 4] = 0;
    acceptor(der, key, ALL_VERSIONS, WebPkiClientVerifier::no_client_auth())
}

fn acceptor(
    certificate: Vec<u8>,
    key: KeyPair,
    versions: &[&'static SupportedProtocolVersion],
    clients: Arc<dyn ClientCertVerifier>,
) -> TlsAcceptor {
    let provider = Arc::new(default_provider());
    let key = provider.key_provider.load_private_key(key.into()).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.into()], key));
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(identity));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"postgresql".into()];
    Arc::new(config).into()
}
