//! Settings for the OpenAI-compatible provider.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::provider::{OpenAiCompatible, Shared};
use crate::error::{Error, Result};
use crate::http::{BaseUrl, Http, Settings, Token, connection_setters};

/// Builds an [`OpenAiCompatible`]. A wrong setting is reported by [`build`](Self::build).
///
/// Needs the feature `chat`.
#[derive(Clone)]
#[must_use]
pub struct OpenAiCompatibleBuilder {
    base_url: String,
    model: String,
    api_key: SecretString,
    extra: Map<String, Value>,
    http: Settings,
}

impl OpenAiCompatible {
    /// Starts a provider. The base URL usually ends in `/v1`.
    pub fn builder(
        base_url: impl Into<String>,
        model: impl Into<String>,
    ) -> OpenAiCompatibleBuilder {
        OpenAiCompatibleBuilder::new(base_url.into(), model.into())
    }
}

impl OpenAiCompatibleBuilder {
    fn new(base_url: String, model: String) -> Self {
        let http = Settings { request_timeout: Duration::from_secs(300), ..Settings::default() };
        Self { base_url, model, api_key: SecretString::default(), extra: Map::new(), http }
    }

    /// Sends this key as a bearer token. Default: none, which a blank key also means.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = key.into().into();
        self
    }

    /// Adds a field to every request's body, such as `temperature`.
    ///
    /// A `tool_choice` that forces a call goes in the first request of each
    /// [`execute`](crate::chat::execute) only, or the model could never answer.
    pub fn extra_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(name.into(), value.into());
        self
    }

    /// The time allowed for one attempt at a request, the model's work included. When the reply
    /// is streamed, it limits each silence instead. Default: 300 s.
    pub fn request_timeout(mut self, limit: Duration) -> Self {
        self.http.request_timeout = limit;
        self
    }

    connection_setters!();

    /// Checks the settings, and makes the provider. Nothing is sent.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the setting at fault. `model`,
    /// `messages`, `tools` and `stream: true` cannot be extra fields.
    pub fn build(self) -> Result<OpenAiCompatible> {
        let base_url =
            BaseUrl::parse(&self.base_url, "base URL")?.without_suffix("/chat/completions");
        let model = self.model.trim().to_owned();
        if model.is_empty() {
            return Err(Error::invalid_input("the model's name is empty"));
        }
        if let Some(name) =
            ["model", "messages", "tools"].iter().find(|name| self.extra.contains_key(**name))
        {
            return Err(Error::invalid_input(format!(
                "`{name}` cannot be an extra field; the loop sets it"
            )));
        }
        if self.extra.get("stream").is_some_and(|stream| stream == true) {
            return Err(Error::invalid_input(
                "`stream` cannot be turned on here; use `ChatOptions::on_text`",
            ));
        }
        let http = Http::new(&self.http, Token::parse(self.api_key.expose_secret())?, None)?;
        Ok(OpenAiCompatible(Arc::new(Shared { base_url, model, extra: self.extra, http })))
    }
}

/// Leaves out the URL: until it is checked, it may hold a secret.
impl fmt::Debug for OpenAiCompatibleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiCompatibleBuilder")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
