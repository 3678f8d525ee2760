//! A bearer token, kept out of all output.

use std::sync::Arc;

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Token(Arc<Forms>);

#[derive(Debug)]
struct Forms {
    bare: SecretString,
    header: HeaderValue,
}

impl Token {
    /// Reads a token as people paste it. A blank one is `None`.
    pub(crate) fn parse(pasted: &str) -> Result<Option<Self>> {
        let invalid = || {
            Error::invalid_input(
                "the token holds a space, a line break or a non-ASCII character; copy it again",
            )
        };
        let mut words = pasted.split_whitespace().peekable();
        words.next_if(|word| word.eq_ignore_ascii_case("bearer"));
        let Some(bare) = words.next() else {
            return Ok(None);
        };
        if words.next().is_some() || !bare.is_ascii() {
            return Err(invalid());
        }
        let mut header = HeaderValue::try_from(format!("Bearer {bare}"))
            .map_err(|error| invalid().caused_by(error))?;
        header.set_sensitive(true);
        Ok(Some(Self(Arc::new(Forms { bare: bare.into(), header }))))
    }

    /// Whether both are one issue of a token; a provider may give the same text again.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn header(&self) -> HeaderValue {
        self.0.header.clone()
    }

    /// Servers and proxies echo requests in their error pages.
    pub(super) fn redact(&self, text: &str) -> String {
        text.replace(self.0.bare.expose_secret(), "[token]")
    }
}
