//! URLs made from what people paste and what servers send.

use reqwest::Url;

use crate::error::{Error, Result};
use crate::text::{excerpt, unquoted};

/// An HTTP or HTTPS URL that paths are added to.
#[derive(Clone)]
pub(crate) struct BaseUrl(Url);

impl BaseUrl {
    /// Reads a URL as people paste it. No error repeats the text, since it is the token if the
    /// caller has swapped two arguments.
    pub(crate) fn parse(text: &str, what: &str) -> Result<Self> {
        let invalid = |problem| Error::invalid_input(format!("the {what} {problem}"));
        let text = unquoted(text);
        if text.is_empty() {
            return Err(invalid("is empty"));
        }
        if !text.contains("://") {
            return Err(invalid("has no scheme; start it with https://"));
        }
        let mut url =
            Url::parse(text).map_err(|error| invalid("is not a valid URL").caused_by(error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("has a scheme other than https:// or http://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("holds a user name or password; remove it"));
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// This URL without `suffix`, if its path ends in that.
    #[cfg(feature = "chat")]
    pub(crate) fn without_suffix(mut self, suffix: &str) -> Self {
        let path = self.0.path().trim_end_matches(suffix).to_owned();
        self.0.set_path(&path);
        self
    }

    /// As [`join`](Self::join), for a URL that more is added to.
    pub(crate) fn below(&self, segments: &[&str]) -> Result<Self> {
        self.join(segments).map(Self)
    }

    /// Adds each of `segments` as exactly one path segment, whatever it holds.
    pub(crate) fn join(&self, segments: &[&str]) -> Result<Url> {
        // A URL drops these instead of escaping them, and would then name another resource.
        let is_dropped =
            |text: &str| matches!(text, "" | "." | "..") || text.contains(['\t', '\n', '\r']);
        if let Some(segment) = segments.iter().find(|segment| is_dropped(segment)) {
            let shown = excerpt(&format!("{segment:?}"));
            return Err(Error::invalid_input(format!("{shown} cannot be an id or part of a path")));
        }
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }
}

/// Leaves out the query, which some gateways use for a key.
impl std::fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path())
    }
}
