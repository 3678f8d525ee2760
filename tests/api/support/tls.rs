//! The server's side of TLS, with a certificate that it has signed itself.

use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ALL_VERSIONS, ServerConfig, SupportedProtocolVersion};

pub(crate) fn certificate_for(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

/// Returns an acceptor that prefers HTTP/2, and its certificate as PEM.
pub(crate) fn self_signed(certificate: &CertificateParams) -> (TlsAcceptor, String) {
    self_signed_with(certificate, ALL_VERSIONS, WebPkiClientVerifier::no_client_auth())
}

/// As [`self_signed`], with these versions of TLS and this check of its clients.
pub(crate) fn self_signed_with(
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
