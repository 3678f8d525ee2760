//! Plays a script for one task.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use super::script::Step;
use super::{FakeFile, FakeRound, FakeTask, Script};
use crate::task::{Item, TaskRequest, TaskStatus, ToolCall, ToolResult};

const MODEL_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The fake assistant of one task. It has no timer, so each reader first calls
/// [`catch_up`](Self::catch_up).
pub(super) struct Assistant {
    pub(super) task: FakeTask,
    /// Each state that the task has been in, with what a read returned then.
    history: Vec<(TaskStatus, Value)>,
    script: Script,
    /// The moment that the script has been played up to.
    clock: Instant,
    thinking: Duration,
    output: Vec<Item>,
    pub(super) output_files: Vec<FakeFile>,
    cost: Option<f64>,
    /// What the ids that the service makes up start with.
    pub(super) call_id_prefix: String,
    /// A model's work on the next steps.
    model: Option<AbortOnDropHandle<Script>>,
    /// The fake service's runtime, on which a model is asked.
    runtime: Handle,
}

impl Assistant {
    pub(super) fn new(
        uuid: String,
        request: TaskRequest,
        files: Vec<FakeFile>,
        script: Script,
    ) -> Self {
        let status = TaskStatus::PENDING;
        let mut assistant = Self {
            task: FakeTask { uuid, status, request, files, rounds: Vec::new(), error: None },
            history: Vec::new(),
            script,
            clock: Instant::now(),
            thinking: Duration::ZERO,
            output: Vec::new(),
            output_files: Vec::new(),
            cost: None,
            call_id_prefix: "call".into(),
            model: None,
            runtime: Handle::current(),
        };
        assistant.enter(TaskStatus::PENDING);
        assistant
    }

    pub(super) fn catch_up(&mut self) {
        while self.time_to_next_step() == Some(Duration::ZERO) {
            self.clock += std::mem::take(&mut self.thinking);
            self.take_step();
        }
    }

    /// `None` if time alone will not change the task.
    pub(super) fn time_to_next_step(&self) -> Option<Duration> {
        let status = &self.task.status;
        let is_working = !status.is_terminal() && *status != TaskStatus::INTERRUPTED;
        is_working.then(|| match &self.model {
            Some(model) if !model.is_finished() => MODEL_CHECK_INTERVAL,
            _ => self.thinking.saturating_sub(self.clock.elapsed()),
        })
    }

    pub(super) fn accept(&mut self, results: Vec<ToolResult>) {
        if let Some(round) = self.task.rounds.last_mut() {
            round.results = results;
        }
        self.clock = Instant::now();
        self.task.status = running();
        self.catch_up();
    }

    pub(super) fn end(&mut self, status: TaskStatus, error: String) {
        self.model = None;
        self.task.error = Some(error);
        self.enter(status);
    }

    pub(super) fn pending_calls(&self) -> &[ToolCall] {
        let round = self.task.rounds.last().filter(|_| self.task.status == TaskStatus::INTERRUPTED);
        round.map_or(&[], |round| &round.calls)
    }

    pub(super) fn has_been(&self, status: &TaskStatus) -> bool {
        self.history.iter().any(|(past, _)| past == status)
    }

    /// The task on the wire, as it was this many changes ago.
    pub(super) fn view(&self, changes_ago: usize) -> Value {
        let state = self.history.iter().rev().nth(changes_ago).or(self.history.first());
        state.map(|(_, view)| view.clone()).unwrap_or_default()
    }

    fn take_step(&mut self) {
        if let Some(model) = self.model.take() {
            let steps = unconstrained(model).now_or_never().and_then(Result::ok);
            self.script.prepend(steps.unwrap_or_else(|| Script::new().fail("the model panicked")));
        }
        match self.script.take_step() {
            None => self.enter(TaskStatus::COMPLETED),
            Some(Step::Think(time)) => {
                self.thinking = time;
                self.enter(running());
            }
            Some(Step::Call(tool, arguments)) => {
                let id = format!("{}-{}", self.call_id_prefix, self.task.rounds.len() + 1);
                self.interrupt(vec![ToolCall::new(id, tool, arguments)]);
            }
            Some(Step::Calls(calls)) => self.interrupt(calls),
            Some(Step::Reply(item)) => self.output.push(item),
            Some(Step::File(name, content)) => {
                let id = format!("{}-{}", self.task.uuid, self.output_files.len() + 1);
                let file = FakeFile { id, name, content };
                self.output.push(file.item());
                self.output_files.push(file);
            }
            Some(Step::Cost(total)) => self.cost = Some(total),
            Some(Step::Fail(error)) => self.end(TaskStatus::FAILED, error),
            Some(Step::WaitFor(ask)) => {
                self.model = Some(AbortOnDropHandle::new(self.runtime.spawn(ask())));
                self.enter(running());
            }
            Some(Step::Then(choose)) => match catch_unwind(AssertUnwindSafe(|| choose(&self.task)))
            {
                Ok(steps) => self.script.prepend(steps),
                Err(_) => self.end(TaskStatus::FAILED, "the test's script panicked".into()),
            },
        }
    }

    fn interrupt(&mut self, calls: Vec<ToolCall>) {
        self.task.rounds.push(FakeRound { calls, results: Vec::new() });
        self.enter(TaskStatus::INTERRUPTED);
    }

    fn enter(&mut self, status: TaskStatus) {
        self.task.status = status.clone();
        let uuid = &self.task.uuid;
        let view = match status {
            TaskStatus::INTERRUPTED => {
                json!({ "uuid": uuid, "status": status, "pending_tool_calls": self.pending_calls() })
            }
            TaskStatus::COMPLETED => json!({ "uuid": uuid, "status": status, "turn": self.turn() }),
            TaskStatus::FAILED | TaskStatus::CANCELED => {
                json!({ "uuid": uuid, "status": status, "error": self.task.error })
            }
            _ => json!({ "uuid": uuid, "status": status }),
        };
        self.history.push((status, view));
    }

    fn turn(&self) -> Value {
        let input = &self.task.request.input;
        let metadata = match self.cost {
            Some(total) => json!({ "model": "fake", "cost": { "total": total } }),
            None => json!({ "model": "fake" }),
        };
        json!({
            "input": input,
            "output": self.output,
            "messages": [
                { "role": "user", "content": input },
                { "role": "assistant", "content": self.output },
            ],
            "metadata": metadata,
        })
    }
}

fn running() -> TaskStatus {
    "running".into()
}
