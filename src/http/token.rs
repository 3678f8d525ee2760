//! A bearer token, kept out of all output.

use std::sync::Arc;

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Error, Result};

const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Token(Arc<TokenText>);

#[derive(Debug)]
struct TokenText {
    bare: SecretString,
    header: HeaderValue,
}

impl Token {
    /// Reads a token as people paste it. A blank one is `None`.
    pub(crate) fn parse(pasted: &str) -> Result<Option<Self>> {
        let bare = unwrapped(pasted);
        if bare.is_empty() {
            return Ok(None);
        }
        let invalid = |problem| Error::invalid_input(format!("the token {problem}"));
        let unsendable = "holds a space, a line break or a non-ASCII character; copy it again";
        if bare.contains('…') || bare.contains("...") {
            return Err(invalid("was shortened for display; copy all of it"));
        }
        if is_variable_name(bare) {
            return Err(invalid("is the name of a variable, which nothing has expanded"));
        }
        if !bare.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid(unsendable));
        }
        let mut header = HeaderValue::try_from(format!("Bearer {bare}"))
            .map_err(|error| invalid(unsendable).caused_by(error))?;
        header.set_sensitive(true);
        Ok(Some(Self(Arc::new(TokenText { bare: bare.into(), header }))))
    }

    /// Whether both came from the same call of the provider, which may give the same text twice.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.0.header.clone()
    }

    /// Takes the token out of `text`. Servers and proxies echo requests in their error pages. A
    /// placeholder such as `x` is no secret, and replacing it would shred the text.
    pub(crate) fn redact(&self, text: &str) -> String {
        let bare = self.0.bare.expose_secret();
        if bare.len() < SHORTEST_SECRET { text.into() } else { text.replace(bare, "[token]") }
    }
}

/// Without the quotes, invisible marks, header name or assignment that were copied with it.
fn unwrapped(mut text: &str) -> &str {
    let is_wrapping = |c: char| c.is_whitespace() || "\"'`“”‘’«»<>,;\u{feff}\u{200b}".contains(c);
    loop {
        text = text.trim_matches(is_wrapping);
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let is_label = ["bearer", "authorization:", "export"]
            .iter()
            .any(|label| word.eq_ignore_ascii_case(label));
        text = match text.split_once('=') {
            _ if is_label => rest,
            Some((name, value)) if name.ends_with("_TOKEN") || name.ends_with("_API_KEY") => value,
            _ => return text,
        };
    }
}

/// Such as `$AIST_TOKEN`, `${AIST_TOKEN}` or `%AIST_TOKEN%`.
fn is_variable_name(text: &str) -> bool {
    text.starts_with(['$', '%'])
        && text.chars().all(|c| c.is_ascii_uppercase() || "$%{}_".contains(c))
}
