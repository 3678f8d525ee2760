//! Reads certificates, and explains why TLS has failed.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io;
use std::iter::successors;

use reqwest::{Certificate, Identity};
use rustls::{AlertDescription, CertificateError};

use crate::error::{Error, Result};
use crate::text::{excerpt, without_byte_order_marks};

pub(super) fn read_roots(pem: &[u8]) -> Result<Vec<Certificate>> {
    let invalid = || {
        Error::invalid_input("the root certificates are not PEM (`-----BEGIN CERTIFICATE-----`)")
    };
    let found = Certificate::from_pem_bundle(&without_byte_order_marks(pem));
    let found = found.map_err(|error| invalid().caused_by(error))?;
    if found.is_empty() { Err(invalid()) } else { Ok(found) }
}

/// No error quotes the text, which holds a key.
pub(super) fn read_identity(pem: &[u8]) -> Result<Identity> {
    let pem = without_byte_order_marks(pem);
    Identity::from_pem(&pem).map_err(|error| {
        let text = String::from_utf8_lossy(&pem);
        let problem = if !text.contains("-----BEGIN CERTIFICATE-----") {
            "has no certificate in PEM (`-----BEGIN CERTIFICATE-----`)"
        } else if text.contains("ENCRYPTED") {
            "has an encrypted key; decrypt it, as with `openssl pkey`"
        } else if !text.contains("PRIVATE KEY-----") {
            "has no private key; add the key's PEM to the same text"
        } else {
            "is not valid PEM, or has more than certificates and a key"
        };
        Error::invalid_input(format!("the client certificate's text {problem}")).caused_by(error)
    })
}

/// The error for a reqwest client that could not be built.
pub(super) fn set_up_failure(error: reqwest::Error) -> Error {
    Error::invalid_input(match find_cause(&error) {
        Some(rustls::Error::InconsistentKeys(_)) => {
            "the private key does not belong to the client certificate, which must be the first in its text"
        }
        Some(cause) if is_of_version_1(cause) => {
            "the client certificate is of X.509 version 1, which rustls cannot read; get one of version 3"
        }
        // Rustls has no variants of their own for these causes.
        Some(rustls::Error::General(cause)) if cause.contains("private key") => {
            "the client certificate's private key cannot be read; give an RSA, ECDSA or Ed25519 key"
        }
        Some(rustls::Error::General(cause)) if cause.contains("No CA certificates") => {
            "the system has no root certificates; install them, as with the package `ca-certificates`, or give `root_certificates`"
        }
        _ => "TLS cannot be set up; check the root certificates, and the client certificate if there is one",
    })
    .caused_by(error)
}

/// `None` unless the handshake failed over a certificate. The server has then read no request.
pub(crate) fn advice_on_certificate(error: &reqwest::Error) -> Option<String> {
    match find_cause(error)? {
        rustls::Error::InvalidCertificate(problem) => Some(advice_on_servers(problem)),
        rustls::Error::AlertReceived(alert) => {
            advice_on_ours(*alert, error.is_connect()).map(Into::into)
        }
        _ => None,
    }
}

/// In TLS 1.3 a server refuses the client's certificate only when the client already counts as connected.
fn advice_on_ours(alert: AlertDescription, is_connecting: bool) -> Option<&'static str> {
    use AlertDescription as Alert;
    match alert {
        Alert::CertificateRequired => {
            Some("it requires a client certificate; give one as `client_certificate`")
        }
        Alert::BadCertificate
        | Alert::UnsupportedCertificate
        | Alert::CertificateRevoked
        | Alert::CertificateExpired
        | Alert::CertificateUnknown
        | Alert::UnknownCA
        | Alert::AccessDenied
        | Alert::DecryptError => {
            Some("it refused the client certificate, or requires one; check `client_certificate`")
        }
        // TLS 1.2 has no alert of its own for a missing certificate.
        Alert::HandshakeFailure if is_connecting => Some(
            "it ended the TLS handshake; if it requires a client certificate, give one as `client_certificate`",
        ),
        _ => None,
    }
}

fn advice_on_servers(problem: &CertificateError) -> String {
    use CertificateError as Problem;
    let refused = |cause: &dyn Display| {
        format!("its certificate was refused: {}", excerpt(&cause.to_string()))
    };
    let advice = match problem {
        Problem::NotValidForName | Problem::NotValidForNameContext { .. } => {
            "its certificate is for another name; use that name in the URL"
        }
        Problem::Expired
        | Problem::ExpiredContext { .. }
        | Problem::NotValidYet
        | Problem::NotValidYetContext { .. } => {
            "its certificate has expired or is not valid yet; renew it, or check this machine's clock"
        }
        // Rustls has no variant of its own for this cause.
        Problem::Other(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity") => {
            "its certificate is that of an authority (`CA:TRUE`), which no server may use; issue it one with `CA:FALSE`"
        }
        Problem::UnknownIssuer => {
            "its certificate is not trusted; give its issuer's as `root_certificates`"
        }
        Problem::Revoked => "its certificate was revoked; the server needs a new one",
        Problem::Other(cause) => return refused(cause),
        other => return refused(other),
    };
    advice.into()
}

/// Whether a certificate was refused for being of X.509 version 1. Rustls has no variant for that.
pub(crate) fn is_of_version_1(error: &rustls::Error) -> bool {
    format!("{error:?}").contains("UnsupportedCertVersion")
}

/// The first of the error's causes that is a `T`.
pub(super) fn find_cause<T: StdError + 'static>(error: &reqwest::Error) -> Option<&T> {
    successors(error.source(), |cause| cause_of(*cause)).find_map(<dyn StdError>::downcast_ref)
}

/// The `source` of an I/O error skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}
