//! What a test can read about a task afterwards.

use super::FakeFile;
use crate::task::{Item, TaskRequest, TaskStatus, ToolCall, ToolOutput, ToolResult};

/// A task as the fake service knows it.
///
/// Needs the feature `testing`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeTask {
    /// The task's id.
    pub uuid: String,
    /// Where the task stands.
    pub status: TaskStatus,
    /// The request that created it.
    pub request: TaskRequest,
    /// The uploaded files that its input names.
    pub files: Vec<FakeFile>,
    /// Its interrupts so far, oldest first.
    pub rounds: Vec<FakeRound>,
    /// Why it failed, or the reason that it was canceled with.
    pub error: Option<String>,
}

/// One interrupt of a [`FakeTask`].
///
/// Needs the feature `testing`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeRound {
    /// The calls that the assistant made.
    pub calls: Vec<ToolCall>,
    /// The results that were accepted, in the order sent. Empty until then.
    pub results: Vec<ToolResult>,
}

impl FakeTask {
    /// The text items of the request's input, joined by line breaks.
    pub fn question(&self) -> String {
        self.request.input.iter().filter_map(Item::text).collect::<Vec<_>>().join("\n")
    }

    /// What the tools answered, over all rounds, oldest first.
    pub fn outputs(&self) -> Vec<&ToolOutput> {
        self.rounds.iter().flat_map(|round| &round.results).map(|result| &result.output).collect()
    }

    /// What a tool answered last.
    pub fn last_output(&self) -> Option<&ToolOutput> {
        self.outputs().pop()
    }
}
