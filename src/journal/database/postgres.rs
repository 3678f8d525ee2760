//! Explains the failures of Postgres.

use std::io;

use super::database_failure::{DatabaseFailure, FailureKind};
use crate::http::is_of_version_1;

pub(super) fn failure(error: sqlx::Error) -> DatabaseFailure {
    let advice = match &error {
        // This is how rustls reports a handshake that has failed.
        sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            Some(advice_on_tls(cause))
        }
        _ => None,
    };
    let mut failure = DatabaseFailure::new(error, explain);
    if let Some(advice) = advice {
        failure.kind = FailureKind::Refused;
        failure.problem += advice;
    }
    failure
}

fn advice_on_tls(cause: &io::Error) -> &'static str {
    use rustls::CertificateError as Problem;
    match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            Problem::UnknownIssuer
            | Problem::BadSignature
            | Problem::NotValidForName
            | Problem::NotValidForNameContext { .. },
        )) => {
            "; the certificate must be signed by `sslrootcert` and be for the `host`: to connect by address, give the certificate's name as `host`, and the address as `hostaddr`"
        }
        Some(cause) if is_of_version_1(cause) => {
            "; the server's certificate is of X.509 version 1, which rustls cannot read under any `sslmode` but `disable`; issue it one of version 3, with a `subjectAltName`"
        }
        _ => "",
    }
}

fn explain(code: &str) -> (FailureKind, &'static str) {
    // The connection, a database that takes none, a shutdown, a server that is read-only, and some poolers'
    // code for any failure.
    const BROKEN: [&str; 5] = ["08", "55000", "57", "25006", "XX000"];
    match code {
        // A wait that ran out, a deadlock, and a conflict on a standby.
        "55P03" | "40P01" | "40001" => (FailureKind::Locked, ""),
        "25P03" => (FailureKind::TooSlow, ""),
        "53300" => (FailureKind::TooManyConnections, ""),
        "53100" => (
            FailureKind::Full,
            "; the server's disk is full, so free some space, and run the same keys again",
        ),
        "42501" | "3F000" => (
            FailureKind::Refused,
            "; to make or upgrade the journal a role needs CREATE on a schema in its `search_path`, and must own the tables; to use it, grant it SELECT, INSERT, UPDATE and DELETE on them",
        ),
        "22P05" => {
            (FailureKind::Refused, "; move the journal to a database with the encoding UTF8")
        }
        _ if BROKEN.iter().any(|class| code.starts_with(class)) => (FailureKind::Broken, ""),
        _ => (FailureKind::Refused, ""),
    }
}
