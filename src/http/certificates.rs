//! Reads root certificates, and explains why a server's certificate was refused.

use std::error::Error as StdError;
use std::io;
use std::iter::successors;

use reqwest::Certificate;
use rustls::CertificateError;

use crate::error::{Error, Result};
use crate::text::without_byte_order_marks;

pub(super) fn read_roots(pem: &[u8]) -> Result<Vec<Certificate>> {
    let invalid = || {
        Error::invalid_input("the root certificates are not PEM (`-----BEGIN CERTIFICATE-----`)")
    };
    let found = Certificate::from_pem_bundle(&without_byte_order_marks(pem));
    let found = found.map_err(|error| invalid().caused_by(error))?;
    if found.is_empty() { Err(invalid()) } else { Ok(found) }
}

/// `None` unless a refused certificate caused `error`.
pub(super) fn advice_on_certificate(error: &reqwest::Error) -> Option<&'static str> {
    use CertificateError as Problem;
    let mut causes = successors(error.source(), |cause| cause_of(*cause));
    let rustls::Error::InvalidCertificate(problem) =
        causes.find_map(<dyn StdError>::downcast_ref)?
    else {
        return None;
    };
    Some(match problem {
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
        _ => "its certificate is not trusted; give its issuer's as `root_certificates`",
    })
}

/// The `source` of an I/O error skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}
