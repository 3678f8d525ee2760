//! What the fake assistant does.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::FakeTask;
use crate::task::{Item, ToolCall, text_input};

/// The steps that the fake assistant takes, in order, for each task.
///
/// Needs the feature `testing`.
///
/// A task completes when its steps run out, with all that they replied as its output.
///
/// ```
/// use aist_client::testing::Script;
/// use serde_json::json;
/// use std::time::Duration;
///
/// let script = Script::new()
///     .think(Duration::from_millis(20))
///     .call("get_weather", json!({ "city": "Moscow" }))
///     .then(|task| match task.last_output() {
///         Some(output) if !output.is_error() => Script::new().reply(output.text()),
///         _ => Script::new().fail("no forecast"),
///     });
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Script {
    steps: VecDeque<Step>,
}

#[derive(Clone)]
pub(super) enum Step {
    Think(Duration),
    /// The service makes up the id.
    Call(String, Value),
    Calls(Vec<ToolCall>),
    Reply(Item),
    File(String, Arc<[u8]>),
    Cost(f64),
    Fail(String),
    Then(Arc<dyn Fn(&FakeTask) -> Script + Send + Sync>),
    /// Works until the future returns the next steps.
    #[cfg_attr(not(feature = "chat"), expect(dead_code, reason = "only a model is waited for"))]
    WaitFor(Arc<dyn Fn() -> BoxFuture<'static, Script> + Send + Sync>),
}

impl Script {
    /// A script with no steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Works for this long, in the status `running`. `Duration::MAX` never ends.
    pub fn think(self, time: Duration) -> Self {
        self.step(Step::Think(time))
    }

    /// Interrupts the task for one call, and waits for its result.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.step(Step::Call(tool.into(), arguments))
    }

    /// Interrupts the task for several calls at once, with ids of your choice.
    pub fn calls(self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.step(Step::Calls(calls.into_iter().collect()))
    }

    /// Adds text to the answer.
    pub fn reply(self, text: impl Into<String>) -> Self {
        self.reply_item(text_input(text))
    }

    /// Adds text to the answer, made from the task's request and the results that it got.
    pub fn reply_with(self, text: impl Fn(&FakeTask) -> String + Send + Sync + 'static) -> Self {
        self.then(move |task| Self::new().reply(text(task)))
    }

    /// Adds a file to the answer, which can then be downloaded.
    pub fn reply_file(self, name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        self.step(Step::File(name.into(), content.into().into()))
    }

    /// Adds any item to the answer, such as search results.
    pub fn reply_item(self, item: impl Into<Item>) -> Self {
        self.step(Step::Reply(item.into()))
    }

    /// Sets the cost that the completed task reports. Default: none.
    pub fn cost(self, total: f64) -> Self {
        self.step(Step::Cost(total))
    }

    /// Ends the task as `failed`.
    pub fn fail(self, error: impl Into<String>) -> Self {
        self.step(Step::Fail(error.into()))
    }

    /// Chooses the next steps from the task so far. A panic in `choose` fails the task.
    pub fn then(self, choose: impl Fn(&FakeTask) -> Self + Send + Sync + 'static) -> Self {
        self.step(Step::Then(Arc::new(choose)))
    }

    pub(super) fn step(mut self, step: Step) -> Self {
        self.steps.push_back(step);
        self
    }

    pub(super) fn take_step(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    pub(super) fn prepend(&mut self, mut first: Self) {
        first.steps.append(&mut self.steps);
        *self = first;
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("steps", &self.steps.len()).finish()
    }
}
