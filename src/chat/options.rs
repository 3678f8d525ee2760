//! Settings for the chat loop.

use std::fmt;
use std::sync::Arc;

use super::ContextPolicy;
use crate::tool::{LoopSettings, Tool, loop_setters};

/// How [`execute`](super::execute) runs the tool loop. Cheap to clone.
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
    pub(super) max_iterations: u32,
    pub(super) context_policy: Option<Arc<dyn ContextPolicy>>,
}

impl Default for ChatOptions {
    fn default() -> Self {
        let options =
            Self { shared: LoopSettings::default(), max_iterations: 10, context_policy: None };
        options.report_faults_to_model(true)
    }
}

impl ChatOptions {
    /// The defaults: no tools, 10 requests, the whole conversation sent, faults reported to the
    /// model, and no timeout.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.shared.tools.append(tools.into());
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

    loop_setters!();
}

impl fmt::Debug for ChatOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatOptions")
            .field("tools", &self.shared.tools)
            .field("max_iterations", &self.max_iterations)
            .finish_non_exhaustive()
    }
}
