//! Reads a `postgres://` URL as libpq does, or refuses what sqlx cannot do.
//!
//! Sqlx ignores a parameter that it does not know, and logs its value. So it is given only those
//! that it knows.

use std::env;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};

use super::database_failure::unusable;
use crate::error::{Error, Result};
use crate::text::{excerpt, without_byte_order_marks};

const KNOWN_TO_SQLX: [&str; 17] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "ssl-mode",
    "ssl-root-cert",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
];

/// These only tune a connection, in ways that the journal's own time limits cover.
const WITHOUT_EFFECT: [&str; 9] = [
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "fallback_application_name",
    "load_balance_hosts",
    "sslcompression",
    "statement-cache-capacity",
];

/// What sqlx cannot do: the parameter, its environment variable, and the values that ask for nothing.
const UNSUPPORTED: [(&str, &str, &[&str]); 16] = [
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("client_encoding", "", &["utf8", "utf-8", "auto"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("passfile", "", &[]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("service", "", &[]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslnegotiation", "", &["postgres"]),
    ("sslpassword", "", &[]),
    ("sslsni", "", &["1"]),
    // A server that cannot be written to is dropped at the first write.
    ("target_session_attrs", "", &["any", "read-write", "primary"]),
];

const SEVERAL_HOSTS: &str =
    "its URL has several hosts or ports; give one `host` that leads to the primary";

/// Stands in the URL where a parameter gives the host. No resolver knows this name.
const NO_HOST: &str = "no-host.invalid";

/// What a URL and the environment say about a server.
pub(super) struct Server {
    options: PgConnectOptions,
    /// A file's name, or the certificates themselves.
    root_certificate: Option<String>,
    pub(super) connect_limit: Option<Duration>,
}

impl Server {
    /// Reads the certificates anew, so that a renewed one is used.
    pub(super) async fn connect(&self) -> sqlx::Result<PgConnection> {
        // Setting the mode again empties the cache that sqlx has of them.
        let mut options = self.options.clone().ssl_mode(self.options.get_ssl_mode());
        if let Some(file) = &self.root_certificate
            && let Ok(pem) = tokio::fs::read(file).await
        {
            options = options.ssl_root_cert_from_pem(without_byte_order_marks(&pem));
        }
        options.connect().await
    }
}

pub(super) fn parse(location: &str) -> Result<Server> {
    let mut url = parse_url(location)?;
    let parameters: Vec<_> = url.query_pairs().into_owned().collect();
    let mut kept = Vec::new();
    let mut connect_limit = None;
    for (position, (name, value)) in parameters.iter().enumerate() {
        match name.as_str() {
            "host" | "hostaddr" | "port" if value.contains(',') => {
                return Err(unusable(SEVERAL_HOSTS));
            }
            "ssl" if value == "true" => kept.push(("sslmode", "require")),
            "connect_timeout" => {
                let seconds: i64 =
                    value.trim().parse().map_err(|error| bad_value(name).caused_by(error))?;
                connect_limit = (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()));
            }
            name if KNOWN_TO_SQLX.contains(&name) || name.starts_with("options[") => {
                kept.push((name, value));
            }
            name if WITHOUT_EFFECT.contains(&name) => {}
            name => match UNSUPPORTED.iter().find(|(known, ..)| *known == name) {
                Some((_, _, harmless)) => check_harmless(name, value, harmless)?,
                // The name may be the rest of the password.
                None if parameters
                    .iter()
                    .take(position)
                    .any(|(earlier, _)| earlier == "password") =>
                {
                    return Err(unusable(
                        "its URL has an unknown parameter after `password`; write `&` in a password as %26",
                    ));
                }
                None => {
                    return Err(unusable(format!(
                        "its URL has the unknown parameter `{}`; correct or remove it",
                        excerpt(name)
                    )));
                }
            },
        }
    }
    for (name, variable, harmless) in UNSUPPORTED {
        if let Some(value) =
            variable_value(variable).filter(|_| parameters.iter().all(|(given, _)| given != name))
        {
            check_harmless(variable, &value, harmless)?;
        }
    }
    let setting = |names: &[&str], variable| {
        let given = kept.iter().rfind(|(name, _)| names.contains(name));
        given.map(|(_, value)| (*value).to_owned()).or_else(|| variable_value(variable))
    };
    let root_certificate = setting(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
    let mode = setting(&["sslmode", "ssl-mode"], "PGSSLMODE");
    let mode = ssl_mode(mode.as_deref(), root_certificate.as_deref())?;
    let address = setting(&["hostaddr"], "PGHOSTADDR");
    let in_url = url.host_str().filter(|host| *host != NO_HOST).map(Into::into);
    let has_only_a_socket =
        in_url.is_none() && setting(&["host"], "").is_some_and(|host| host.starts_with('/'));
    let host = setting(&["host"], "").or(in_url).or_else(|| variable_value("PGHOST"));
    if let Some(address) = &address {
        // Sqlx would prefer a socket, even one that it has only found on this machine. To libpq the address
        // decides, and the host is only the name to check.
        let name = host.as_ref().filter(|host| is_host_name(host)).unwrap_or(address);
        kept.retain(|(parameter, _)| *parameter != "host");
        kept.extend([("host", name.as_str()), ("hostaddr", address.as_str())]);
        let _ = url.set_host(Some(NO_HOST));
    } else if has_only_a_socket {
        // Sqlx still connects to the socket, but looks this name up in `.pgpass`.
        let _ = url.set_host(Some("localhost"));
    }
    url.query_pairs_mut().clear().extend_pairs(&kept);
    let options = PgConnectOptions::from_url(&url).map_err(|error| {
        unusable("its URL has a `port`, `hostaddr` or name that is not valid").caused_by(error)
    })?;
    // As in libpq, a local socket is never encrypted.
    let is_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
    let options = options.ssl_mode(if is_socket { PgSslMode::Disable } else { mode });
    // Poolers refuse `extra_float_digits`, and no float is stored.
    let options = options.extra_float_digits(None).disable_statement_logging();
    Ok(Server { options, root_certificate, connect_limit })
}

/// Whether `host` is a name or an address, and no folder of a socket.
fn is_host_name(host: &str) -> bool {
    percent_decode_str(host).next().is_some_and(|first| first != b'/')
}

/// No error repeats the URL, which may hold a password.
fn parse_url(location: &str) -> Result<Url> {
    // A URL parser wants a host after a user's name.
    let with_host = || {
        location.replacen("@/", &format!("@{NO_HOST}/"), 1).replacen(
            "@:",
            &format!("@{NO_HOST}:"),
            1,
        )
    };
    let has_host_parameter = location.contains("host=") || location.contains("hostaddr=");
    let url = Url::parse(location)
        .ok()
        .or_else(|| Url::parse(&with_host()).ok().filter(|_| has_host_parameter));
    // With ports, a list of hosts is no URL at all.
    let hosts = url.as_ref().map_or(location.rsplit('@').next(), Url::host_str);
    if hosts.is_some_and(|hosts| hosts.contains(',')) {
        return Err(unusable(SEVERAL_HOSTS));
    }
    // Such a password ends the URL's host part early, and an error would show pieces of it.
    let url = url.filter(|url| {
        !url.path().contains('@')
            && url.fragment().is_none()
            && (url.path().len() > 1 || !url.query().unwrap_or_default().contains('@'))
    });
    let mut url = url.ok_or_else(|| {
        unusable("its URL is not valid; give it a host, and write `/`, `?` and `#` in a password as %2F, %3F and %23")
    })?;
    // To libpq a `+` is no space. In `options` it stays one, as URL encoders write it.
    let literal_plus = |pair: &str| {
        if pair.starts_with("options") { pair.into() } else { pair.replace('+', "%2B") }
    };
    let query =
        url.query().map(|query| query.split('&').map(literal_plus).collect::<Vec<_>>().join("&"));
    url.set_query(query.as_deref());
    Ok(url)
}

fn ssl_mode(mode: Option<&str>, root_certificate: Option<&str>) -> Result<PgSslMode> {
    let mode = mode
        .map_or(Ok(PgSslMode::Prefer), str::parse)
        .map_err(|error| bad_value("sslmode").caused_by(error))?;
    let is_checked =
        matches!(mode, PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull);
    match (mode, root_certificate) {
        (_, Some("system")) => Err(unusable(
            "`sslrootcert=system` is not supported; remove it, and `sslmode=verify-full` checks the server against the public roots",
        )),
        (_, Some(file))
            if is_checked && !file.contains("-----BEGIN") && !Path::new(file).is_file() =>
        {
            Err(unusable(format!("`sslrootcert` names `{}`, which is no file", excerpt(file))))
        }
        // Sqlx always trusts the public roots. So unless the name is checked too, any public certificate
        // would pass.
        (PgSslMode::VerifyCa, _) | (PgSslMode::Require, Some(_)) => Ok(PgSslMode::VerifyFull),
        // Sqlx would never use TLS, and so could not reach a server that requires it.
        (PgSslMode::Allow, _) => Ok(PgSslMode::Prefer),
        (mode, _) => Ok(mode),
    }
}

fn variable_value(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn check_harmless(name: &str, value: &str, harmless: &[&str]) -> Result<()> {
    if value.is_empty() || harmless.iter().any(|known| known.eq_ignore_ascii_case(value)) {
        return Ok(());
    }
    Err(unusable(format!(
        "its driver cannot do what `{name}` asks; remove that, and protect the connection with `sslmode=verify-full`"
    )))
}

fn bad_value(name: &str) -> Error {
    unusable(format!("the value of `{name}` is not valid"))
}
