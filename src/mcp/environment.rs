//! Which variables a child inherits. Any other may be a secret, which a tool could show to the model.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

const HARMLESS: &[&[&str]] = &[
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM"],
    &["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "TZ"],
    &["TMPDIR", "TEMP", "TMP"],
    &[
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "NODE_EXTRA_CA_CERTS",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
    ],
    // What programs need on Windows.
    &["APPDATA", "LOCALAPPDATA", "HOMEDRIVE", "HOMEPATH", "USERNAME", "USERPROFILE"],
    &[
        "COMSPEC",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "WINDIR",
    ],
];

/// Removes each variable that is not harmless, unless `command` sets it. Nothing is added, so a command
/// that was cleared stays clear.
pub(super) fn withhold_secrets(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let is_named = |other: &OsStr| {
            if cfg!(windows) { name.eq_ignore_ascii_case(other) } else { name == other }
        };
        let is_harmless = HARMLESS.iter().copied().flatten().map(OsStr::new).any(is_named);
        if !is_harmless && !command.get_envs().any(|(set, _)| is_named(set)) {
            command.env_remove(&name);
        }
    }
}
