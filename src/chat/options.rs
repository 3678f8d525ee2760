//! Settings for the chat loop.

use std::fmt;
use std::sync::Arc;

use super::ContextPolicy;
use super::text_stream::OnText;
use crate::task::ToolDefinition;
use crate::tool::{LoopSettings, OnFault, ToolSet, loop_setters};

/// How [`execute`](super::execute) runs the tool loop. Cheap to clone.
///
/// Needs the feature `chat`.
///
/// ```
/// use std::time::Duration;
///
/// let options = aist_client::chat::ChatOptions::new().max_iterations(5).timeout(Duration::from_secs(60));
/// ```
#[derive(Clone)]
#[must_use]
pub struct ChatOptions {
    pub(super) shared: LoopSettings,
    pub(super) client_tools: Vec<ToolDefinition>,
    pub(super) on_text: Option<OnText>,
    pub(super) max_iterations: u32,
    pub(super) context_policy: Option<Arc<dyn ContextPolicy>>,
}

impl Default for ChatOptions {
    fn default() -> Self {
        let mut shared = LoopSettings::default();
        shared.on_fault = OnFault::TellModel;
        Self {
            shared,
            client_tools: Vec::new(),
            on_text: None,
            max_iterations: 10,
            context_policy: None,
        }
    }
}

impl ChatOptions {
    /// The defaults: no tools, 10 requests, the whole conversation sent, and no timeout. After a fault the
    /// model reads only that the tool failed, and the loop goes on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds tools: a list of [`Tool`](crate::Tool)s, or a [`HandlerMap`](crate::HandlerMap) for those
    /// in [`client_tools`](Self::client_tools).
    pub fn tools(mut self, tools: impl Into<ToolSet>) -> Self {
        self.shared.tools.append(tools.into());
        self
    }

    /// Adds tool definitions, for use with a [`HandlerMap`](crate::HandlerMap). A list of
    /// [`Tool`](crate::Tool)s brings its own.
    pub fn client_tools(mut self, definitions: impl IntoIterator<Item = ToolDefinition>) -> Self {
        self.client_tools.extend(definitions);
        self
    }

    /// Asks the provider to stream, and is called with each piece of every reply's text. A provider
    /// that cannot stream returns one piece. It must not block; a panic in it is ignored. A second call
    /// replaces the first.
    pub fn on_text(mut self, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_text = Some(Arc::new(show));
        self
    }

    /// How often the provider is asked, at most. Default: 10.
    pub fn max_iterations(mut self, limit: u32) -> Self {
        self.max_iterations = limit;
        self
    }

    /// Chooses what is sent, before every request. Default: the whole conversation.
    pub fn context_policy(mut self, policy: impl ContextPolicy + 'static) -> Self {
        self.context_policy = Some(Arc::new(policy));
        self
    }

    loop_setters!("chat::ChatOptions");
}

impl fmt::Debug for ChatOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatOptions")
            .field("tools", &self.shared.tools)
            .field("max_iterations", &self.max_iterations)
            .finish_non_exhaustive()
    }
}
