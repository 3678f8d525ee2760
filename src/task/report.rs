//! What a run did.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::{ToolCall, ToolOutcome, ToolOutput, Turn};

/// What a run did, however it ended: its calls, its turns and its cost.
///
/// [`Task::report`](crate::Task::report) and [`Error::report`](crate::Error::report) return it, and so does the
/// chat loop's `Completion`. For an audit log, it serializes as an object with one field for each method here.
///
/// ```
/// # use aist_client::testing::{FakeService, Script};
/// # use aist_client::{RunOptions, TaskRequest, Tool, text_input};
/// # use std::time::Duration;
/// # #[tokio::main] async fn main() -> aist_client::Result<()> {
/// # let service = FakeService::start(Script::new().call("refund", serde_json::json!({})).reply("Done.")).await;
/// # let client = service.client_builder().build()?;
/// # let hangs = Tool::typed("refund", "", |(): ()| std::future::pending::<()>()).timeout(Duration::ZERO);
/// # let options = RunOptions::new().tools([hangs]).poll_interval(Duration::ZERO);
/// # let request = TaskRequest::new(1, [text_input("Refund my order.")]);
/// let outcome = client.run_task(request, options).await;
/// let report = match &outcome {
///     Ok(task) => task.report(),
///     Err(error) => error.report(),
/// };
/// for call in report.calls_in_doubt() {
///     println!("check whether {} had its effect: {}", call.tool, call.idempotency_key);
/// }
/// # assert_eq!(report.calls_in_doubt().count(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunReport {
    calls: Vec<ReportedCall>,
    turns: Vec<Turn>,
    cost: Option<f64>,
}

/// One try at a call, as a [`RunReport`] has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReportedCall {
    /// The call's id. Models reuse ids.
    pub id: String,
    /// The name of the tool that the model meant.
    pub tool: String,
    /// The arguments as JSON, mended as its guards and its handler saw them.
    pub arguments: String,
    /// Its round, counted from 1 in each task. It is 0 for a call that was taken over from a conversation.
    pub round: u32,
    /// How it ended.
    pub outcome: ToolOutcome,
    /// What the model is told of the call, if it came that far. A run that ended early may not have delivered it.
    pub output: Option<ToolOutput>,
    /// As [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key). A repeat that takes over a
    /// call in doubt has that call's key. A refused call that takes nothing over has a key of its own.
    pub idempotency_key: String,
    /// Whether the call was in doubt when this try ended. A later try may have settled that; see
    /// [`RunReport::calls_in_doubt`].
    pub is_in_doubt: bool,
    /// The message of an `Err` or a panic from its handler, a guard or `reconcile`, with its causes, as one line.
    pub fault: Option<String>,
    /// How many calls its run had begun before it.
    #[serde(skip)]
    pub(crate) number: usize,
}

impl ReportedCall {
    /// The entry for a call of which nothing more is known.
    pub(crate) fn abandoned(call: &ToolCall, round: u32, idempotency_key: String) -> Self {
        let mut arguments = serde_json::to_string(&call.arguments).unwrap_or_default();
        // The report is kept for long, and a string that has grown can have room for twice its text.
        arguments.shrink_to_fit();
        Self {
            id: call.id.clone(),
            tool: call.name.clone(),
            arguments,
            round,
            outcome: ToolOutcome::Abandoned,
            output: None,
            idempotency_key,
            is_in_doubt: false,
            fault: None,
            number: 0,
        }
    }
}

impl RunReport {
    /// Every call that the run began to answer, in the model's order, over all its rounds and tasks.
    ///
    /// The calls that it took over in doubt, from a journal or a conversation, come first, with the outcome
    /// [`Abandoned`](ToolOutcome::Abandoned). An outcome that a journal replays has only the calls that are still
    /// in doubt, with their arguments as the model wrote them.
    pub fn calls(&self) -> &[ReportedCall] {
        &self.calls
    }

    /// The calls that may or may not have had their effect. Of a call and its repeats, it yields the first try.
    pub fn calls_in_doubt(&self) -> impl Iterator<Item = &ReportedCall> {
        // The last try under each key decides.
        let mut is_open: HashMap<_, _> =
            self.calls.iter().map(|call| (&call.idempotency_key, call.is_in_doubt)).collect();
        self.calls.iter().filter(move |call| is_open.remove(&call.idempotency_key) == Some(true))
    }

    /// The turns of the run's completed tasks, oldest first. Add them to a conversation to continue it.
    ///
    /// A typed run that asked again has several, and the chat loop has none.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The sum of the costs of the run's tasks, failed ones too, or `None` if none is known. A task that a journal
    /// [replays](crate::Task::is_replay) adds no cost.
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }

    /// Calls that run at once can end in any order, so each is put where it began.
    pub(crate) fn add_call(&mut self, call: ReportedCall) {
        let index = self.calls.partition_point(|other| other.number < call.number);
        self.calls.insert(index, call);
    }

    pub(crate) fn add_task(&mut self, turn: Option<Turn>, cost: Option<f64>) {
        self.turns.extend(turn);
        self.cost = self.cost.into_iter().chain(cost).reduce(|sum, more| sum + more);
    }
}

impl Serialize for RunReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("RunReport", 4)?;
        fields.serialize_field("calls", &self.calls)?;
        fields.serialize_field("calls_in_doubt", &self.calls_in_doubt().collect::<Vec<_>>())?;
        fields.serialize_field("turns", &self.turns)?;
        fields.serialize_field("cost", &self.cost)?;
        fields.end()
    }
}

/// A report as a task, an error or a completion holds it. It is no part of their equality or their `Debug`
/// output, which may be logged. An empty one allocates nothing.
#[derive(Clone, Default)]
pub(crate) struct SharedReport(Option<Arc<RunReport>>);

impl SharedReport {
    pub(crate) fn get(&self) -> &RunReport {
        static EMPTY: RunReport = RunReport { calls: Vec::new(), turns: Vec::new(), cost: None };
        self.0.as_deref().unwrap_or(&EMPTY)
    }

    /// The clones that were made before stay as they are.
    pub(crate) fn get_mut(&mut self) -> &mut RunReport {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    pub(crate) fn or(self, other: &Self) -> Self {
        Self(self.0.or_else(|| other.0.clone()))
    }
}

impl PartialEq for SharedReport {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for SharedReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunReport").finish_non_exhaustive()
    }
}
