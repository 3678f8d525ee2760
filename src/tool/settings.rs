//! The settings that both loops share.

use super::checked_handler::CheckedHandler;
use super::context::State;
use super::guard::{self, Guard};
use super::handler::bind_whole_call;
use super::{HandlerResult, IntoToolOutput, ToolContext, ToolSet, Verdict};
use crate::context::Controls;
use crate::task::ToolCall;

#[derive(Clone, Default)]
pub(crate) struct LoopSettings {
    pub(crate) tools: ToolSet,
    pub(super) fallback: Option<Box<CheckedHandler>>,
    pub(super) guards: Vec<Guard>,
    pub(crate) state: State,
    /// Zero counts as one.
    pub(crate) max_concurrent_calls: usize,
    pub(crate) max_result_bytes: Option<usize>,
    pub(crate) on_fault: OnFault,
    pub(crate) controls: Controls,
}

/// What a fault, or a call to an unknown tool, leads to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum OnFault {
    #[default]
    EndRun,
    /// The model reads only that the tool failed.
    TellModel,
    /// The model reads the error's message.
    ShowMessage,
}

impl LoopSettings {
    /// Leaves nothing to run: a call that the model makes anyway gets a tool error.
    pub(crate) fn remove_tools(&mut self) {
        self.tools = ToolSet::default();
        self.fallback = None;
        self.on_fault = OnFault::TellModel;
    }

    pub(crate) fn set_fallback<F>(&mut self, answer: impl Fn(ToolCall) -> F + Send + Sync + 'static)
    where
        F: Future<Output: IntoToolOutput> + Send + 'static,
    {
        self.fallback = Some(Box::new(CheckedHandler::new(bind_whole_call(answer))));
    }

    pub(crate) fn add_guard<F>(
        &mut self,
        check: impl Fn(ToolCall, ToolContext) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HandlerResult<Verdict>> + Send + 'static,
    {
        self.guards.push(guard::boxed(check));
    }
}

/// The setters of options that keep their [`LoopSettings`] in the field `shared`. `$options` is their path,
/// for the examples.
macro_rules! loop_setters {
    ($options:literal) => {
        /// Gives handlers and guards a value, which they find by its type with
        /// [`ToolContext::state`](crate::ToolContext::state). Any number of types can be set; a
        /// second value of one type replaces the first.
        pub fn state(mut self, value: impl std::any::Any + Send + Sync) -> Self {
            self.shared.state.insert(value);
            self
        }

        /// Adds a check on every call, as [`Tool::guard`](crate::Tool::guard) does for one tool.
        pub fn guard<F>(
            mut self,
            check: impl Fn(crate::ToolCall, crate::ToolContext) -> F + Send + Sync + 'static,
        ) -> Self
        where
            F: Future<Output = crate::HandlerResult<crate::Verdict>> + Send + 'static,
        {
            self.shared.add_guard(check);
            self
        }

        /// Answers the calls that have no handler.
        ///
        /// Without it, such a call ends the run with
        /// [`MissingToolHandler`](crate::ErrorKind::MissingToolHandler) before any handler of its round has
        /// run. With [`report_faults_to_model`](Self::report_faults_to_model), and by default in the chat loop,
        /// the model gets a tool error instead.
        ///
        /// ```
        /// use aist_client::ToolOutput;
        ///
        #[doc = concat!("let options = aist_client::", $options, "::new()")]
        ///     .on_missing_tool(|call| async move { ToolOutput::error(format!("there is no `{}`", call.name)) });
        /// ```
        pub fn on_missing_tool<F>(
            mut self,
            answer: impl Fn(crate::ToolCall) -> F + Send + Sync + 'static,
        ) -> Self
        where
            F: Future<Output: crate::IntoToolOutput> + Send + 'static,
        {
            self.shared.set_fallback(answer);
            self
        }

        /// Whether a fault (a handler's or guard's `Err` or panic, a broken output schema) and a
        /// call to an unknown tool become tool errors instead of ending the run. With `true`, **the model
        /// reads the error's message**, so it must hold no secret.
        ///
        /// Without it, `run_task` ends, and the chat loop tells the model only that the tool failed. The
        /// message is always in the [report](crate::ReportedCall::fault).
        ///
        /// A handler's fault leaves its call in doubt, unless its tool is
        /// [read-only](crate::Tool::read_only): the model is told that it may have had its effect, and a
        /// repeat runs only if the tool is idempotent or can reconcile it.
        pub fn report_faults_to_model(mut self, report: bool) -> Self {
            use crate::tool::OnFault;
            self.shared.on_fault = if report { OnFault::ShowMessage } else { OnFault::EndRun };
            self
        }

        /// How many of a round's calls run at once. They start in order, and their results stay in
        /// order. Default: 1, which zero also means.
        pub fn max_concurrent_calls(mut self, limit: usize) -> Self {
            self.shared.max_concurrent_calls = limit;
            self
        }

        /// Cuts a longer result to this size, between characters and with a marker that says so.
        /// The marker, about 30 bytes, is always whole. Default: no limit.
        pub fn max_result_bytes(mut self, limit: usize) -> Self {
            self.shared.max_result_bytes = Some(limit);
            self
        }

        /// One deadline over the whole run: requests, retries, sleeps, guards and handlers. Time
        /// spent waiting for a slot does not count. When it passes, the run fails with
        /// [`Timeout`](crate::ErrorKind::Timeout), and its task is canceled.
        ///
        /// Without it, the run lasts for as long as the model and the handlers take.
        ///
        /// ```
        #[doc = concat!("let options = aist_client::", $options, "::new()")]
        ///     .timeout(std::time::Duration::from_secs(120));
        /// ```
        pub fn timeout(mut self, limit: std::time::Duration) -> Self {
            self.shared.controls.timeout = Some(limit);
            self
        }

        /// Stops the run when `token` fires: a handler under way is dropped, the task is canceled, and the run
        /// fails with [`Cancelled`](crate::ErrorKind::Cancelled). If it has fired already, nothing is sent.
        ///
        /// A second call replaces the first token. To stop one run as well as all, give it a
        /// [`child_token`](crate::CancellationToken::child_token) of the shared one.
        ///
        /// Without it, you can still stop a run by dropping its future.
        ///
        /// ```
        /// let stop = aist_client::CancellationToken::new();
        #[doc = concat!("let options = aist_client::", $options, "::new()")]
        ///     .cancellation_token(stop.clone());
        ///
        /// // Later, from any task or thread:
        /// stop.cancel();
        /// ```
        pub fn cancellation_token(mut self, token: crate::CancellationToken) -> Self {
            self.shared.controls.cancellation_token = Some(token);
            self
        }

        /// Called with each [`Event`](crate::Event). It must not block; a panic in it is ignored.
        /// A second call replaces the first listener.
        pub fn on_event(
            mut self,
            listener: impl Fn(&crate::Event) + Send + Sync + 'static,
        ) -> Self {
            self.shared.controls.listener = Some(std::sync::Arc::new(listener));
            self
        }
    };
}
pub(crate) use loop_setters;
