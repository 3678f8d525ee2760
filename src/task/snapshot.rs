//! A task as one read saw it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::item::text_of;
use super::lenient::any_as_text;
use super::{
    Item, RunReport, SearchResult, SharedReport, TaskFile, TaskStatus, ToolCall, Turn, php,
};

/// A task, as the service last reported it. It can be stored with serde.
///
/// ```
/// # let task: aist_client::Task = serde_json::from_str(r#"{"uuid": "1", "status": "completed",
/// #     "turn": {"output": [{"type": "text", "text": "21 °C"}]}}"#)?;
/// let task = task.error_for_status()?;
/// assert_eq!(task.text(), "21 °C");
/// assert_eq!(task.cost(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a task")]
#[non_exhaustive]
pub struct Task {
    /// The task's id.
    pub uuid: String,
    /// Where the task stands.
    // Naming the function makes the field required; serde would read a missing one as `null`.
    #[serde(deserialize_with = "TaskStatus::deserialize")]
    pub status: TaskStatus,
    /// The calls that an interrupted task waits on.
    #[serde(default, deserialize_with = "php::list", skip_serializing_if = "Vec::is_empty")]
    pub pending_tool_calls: Vec<ToolCall>,
    /// Why the task failed or was canceled.
    #[serde(default, deserialize_with = "any_as_text", skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The exchange, once the task has completed.
    #[serde(
        default,
        deserialize_with = "php::optional_object",
        skip_serializing_if = "Option::is_none"
    )]
    pub turn: Option<Turn>,
    #[serde(flatten)]
    extra: Map<String, Value>,
    #[serde(skip)]
    is_replay: ReplayMark,
    #[serde(skip)]
    pub(crate) report: SharedReport,
}

/// Says where a copy of a task came from. It is no part of the task, so it never makes two differ.
#[derive(Clone, Copy, Debug, Default)]
struct ReplayMark(bool);

impl PartialEq for ReplayMark {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Task {
    /// The answer's text items, joined by line breaks. Empty until the task has completed.
    pub fn text(&self) -> String {
        let items = self.turn.iter().flat_map(|turn| turn.items("output"));
        items.filter_map(text_of).collect::<Vec<_>>().join("\n")
    }

    /// The files in the answer.
    pub fn files(&self) -> Vec<TaskFile> {
        self.output().filter_map(|item| item.file()).collect()
    }

    /// The web pages that the answer lists.
    pub fn search_results(&self) -> Vec<SearchResult> {
        self.output().flat_map(|item| item.search_results()).collect()
    }

    /// The model that answered, which can differ from the assistant's first choice.
    pub fn model(&self) -> Option<&str> {
        self.turn.as_ref()?.model()
    }

    /// This task's cost, or `None` if the service gave none. [`RunReport::cost`] has that of a whole run.
    pub fn cost(&self) -> Option<f64> {
        self.turn.as_ref()?.cost()
    }

    /// What the run that returned this task did. It is empty for a task that came from no run, and is no part
    /// of the task's JSON or its equality.
    pub fn report(&self) -> &RunReport {
        self.report.get()
    }

    /// Whether a journal returned this task as the stored outcome of a key, or may have given it to another caller.
    /// Of all the calls with one key, at most one gets a task that is no replay, so count its [cost](Self::cost)
    /// only then.
    pub fn is_replay(&self) -> bool {
        self.is_replay.0
    }

    /// The top-level fields that this crate does not know.
    pub fn extra_fields(&self) -> &Map<String, Value> {
        &self.extra
    }

    pub(crate) fn into_replay(self) -> Self {
        Self { is_replay: ReplayMark(true), ..self }
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.status, TaskStatus::FAILED | TaskStatus::CANCELED)
    }

    fn output(&self) -> impl Iterator<Item = Item> {
        self.turn.iter().flat_map(Turn::output)
    }
}
