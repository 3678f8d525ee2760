//! What a handler or a guard knows about its call.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::context::RunId;
use crate::error::{Error, ErrorKind, Result};

/// The call that a handler or a guard is working on, and the run's state.
///
/// A run makes one per call. A unit test makes its own, for [`Tool::call`](crate::Tool::call):
///
/// ```
/// struct User(&'static str);
///
/// let context = aist_client::ToolContext::new().with_state(User("u-17")).with_round(2);
/// assert_eq!(context.state::<User>()?.0, "u-17");
/// assert!(context.state::<String>().is_err());
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ToolContext {
    pub(super) call_id: String,
    pub(super) tool_name: String,
    pub(super) round: u32,
    pub(super) idempotency_key: String,
    pub(super) task_uuid: Option<String>,
    pub(super) key: Option<String>,
    pub(super) is_approved: bool,
    pub(super) has_output_schema: bool,
    pub(super) token: CancellationToken,
    pub(super) state: State,
}

impl Default for ToolContext {
    fn default() -> Self {
        Self {
            call_id: "call-1".into(),
            tool_name: String::new(),
            round: 1,
            idempotency_key: RunId::random().to_string(),
            task_uuid: None,
            key: None,
            is_approved: false,
            has_output_schema: false,
            token: CancellationToken::new(),
            state: State::default(),
        }
    }
}

impl ToolContext {
    /// The run's value of type `T`; see [`RunOptions::state`](crate::RunOptions::state).
    ///
    /// # Errors
    ///
    /// [`ErrorKind::MissingState`] if the run has none. `T` and `Arc<T>` are different types.
    pub fn state<T: Any>(&self) -> Result<&T> {
        let found = self.state.0.iter().find_map(|value| value.downcast_ref());
        found.ok_or_else(|| Error::new(ErrorKind::MissingState { type_name: type_name::<T>() }))
    }

    /// The call's id. Models reuse ids, so it is no [idempotency key](Self::idempotency_key).
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// A key that no other call has, to pass to a system that drops repeated requests. With a
    /// journal it is the same for this call in every process. The model's repeat of a call in doubt has
    /// that call's key.
    pub fn idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// The tool's name, even if the model spelled it a little differently.
    pub fn tool_name(&self) -> &str {
        &self.tool_name
    }

    /// The round of calls, counted from 1.
    pub fn round(&self) -> u32 {
        self.round
    }

    /// The task's id. The chat loop has no task.
    pub fn task_uuid(&self) -> Option<&str> {
        self.task_uuid.as_deref()
    }

    /// The run's [key](crate::RunOptions::key), if it has one. For an approved call it is the key of the
    /// run that deferred it, so that a tool can check whose call it is.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Whether a person has approved this call, after a guard [deferred](crate::Verdict::defer) it.
    pub fn is_approved(&self) -> bool {
        self.is_approved
    }

    /// Fires when the call is abandoned: it timed out or failed, or its run was stopped or dropped.
    ///
    /// The handler's future is dropped then, so this is for work that it started elsewhere, such as
    /// on a blocking thread. It never fires once the handler has answered.
    pub fn cancellation_token(&self) -> &CancellationToken {
        &self.token
    }

    /// A context for a unit test: call `call-1` of round 1, with no task and no state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value for [`state`](Self::state) to find.
    pub fn with_state(mut self, value: impl Any + Send + Sync) -> Self {
        self.state.insert(value);
        self
    }

    /// Sets [`call_id`](Self::call_id).
    pub fn with_call_id(mut self, id: impl Into<String>) -> Self {
        self.call_id = id.into();
        self
    }

    /// Sets [`idempotency_key`](Self::idempotency_key), which is otherwise random.
    pub fn with_idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.idempotency_key = key.into();
        self
    }

    /// Sets [`round`](Self::round).
    pub fn with_round(mut self, round: u32) -> Self {
        self.round = round;
        self
    }

    /// Sets [`task_uuid`](Self::task_uuid).
    pub fn with_task_uuid(mut self, uuid: impl Into<String>) -> Self {
        self.task_uuid = Some(uuid.into());
        self
    }

    /// Sets [`is_approved`](Self::is_approved).
    pub fn with_approval(mut self, is_approved: bool) -> Self {
        self.is_approved = is_approved;
        self
    }

    /// Makes [`cancellation_token`](Self::cancellation_token) fire when `token` does.
    pub fn with_cancellation_token(mut self, token: CancellationToken) -> Self {
        self.token = token;
        self
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext")
            .field("call_id", &self.call_id)
            .field("tool_name", &self.tool_name)
            .field("round", &self.round)
            .field("task_uuid", &self.task_uuid)
            .finish_non_exhaustive()
    }
}

/// The application's values, one per type.
#[derive(Clone, Default)]
pub(crate) struct State(Vec<Arc<dyn Any + Send + Sync>>);

impl State {
    pub(crate) fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.retain(|other| !other.is::<T>());
        self.0.push(Arc::new(value));
    }
}
