//! Asks an OpenAI-compatible server for one completion.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::chunks::ReplyAssembler;
use super::wire;
use crate::chat::{ChatRequest, Completion, Provider};
use crate::error::BoxError;
use crate::http::{BaseUrl, Http, Reply, Request, RetryRule};

/// A model behind `POST {base URL}/chat/completions`: llama.cpp, Ollama, vLLM, OpenAI and others.
///
/// Needs the feature `chat`.
///
/// Cheap to clone. A request is retried as a read is, since repeating it runs no tool. One that
/// passed the request timeout is not, since it would be billed again.
///
/// ```
/// let provider = aist_client::chat::OpenAiCompatible::builder("http://localhost:8080/v1", "smol")
///     .api_key("my-key")
///     .extra_field("temperature", 0)
///     .build()?;
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone)]
pub struct OpenAiCompatible(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) base_url: BaseUrl,
    pub(super) model: String,
    pub(super) extra: Map<String, Value>,
    pub(super) http: Http,
}

impl Provider for OpenAiCompatible {
    async fn complete(&self, request: ChatRequest) -> Result<Completion, BoxError> {
        let Shared { base_url, model, extra, http } = &*self.0;
        let post =
            Request::post(base_url.join(&["chat", "completions"])?, RetryRule::UnlessTimedOut);
        let post = post.json(&wire::body(model, &request, extra))?;
        let alternatives = extra.get("n").and_then(Value::as_u64).is_some_and(|count| count > 1);
        let read = |reply: Reply<'_>| wire::completion(&reply, alternatives);
        Ok(match &request.text {
            Some(text) => {
                http.fetch_events(&post, &request.context, || ReplyAssembler::new(text), read)
                    .await?
            }
            None => http.fetch_with(&post, &request.context, read).await?,
        })
    }

    fn provider_name(&self) -> Option<&str> {
        Some("openai")
    }

    fn model_name(&self) -> Option<&str> {
        Some(&self.0.model)
    }
}

impl fmt::Debug for OpenAiCompatible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiCompatible")
            .field("base_url", &self.0.base_url)
            .field("model", &self.0.model)
            .finish_non_exhaustive()
    }
}
