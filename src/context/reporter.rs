//! Collects a run's report, and logs each call that is left in doubt.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Result;
use crate::recovery::locked;
use crate::task::{ReportedCall, SharedReport, Task, TaskStatus};
use crate::text::excerpt;

#[derive(Default)]
pub(crate) struct Reporter {
    calls_begun: AtomicUsize,
    report: Mutex<SharedReport>,
    completed: Mutex<Option<Box<Task>>>,
}

impl Reporter {
    /// The number of a call that begins now.
    pub(crate) fn next_number(&self) -> usize {
        self.calls_begun.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn add_call(&self, call: ReportedCall) {
        // A run that is dropped returns no report, so the log must hear of the doubt too.
        if call.is_in_doubt {
            tracing::warn!(
                tool = excerpt(&call.tool),
                call_id = excerpt(&call.id),
                idempotency_key = call.idempotency_key,
                "a call is in doubt: it may or may not have had its effect"
            );
        }
        locked(&self.report).get_mut().add_call(call);
    }

    /// Adds a call of a run that has ended. That run has logged it already.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn add_replayed_call(&self, call: ReportedCall) {
        let call = ReportedCall { number: self.next_number(), ..call };
        locked(&self.report).get_mut().add_call(call);
    }

    /// The report as it stands.
    pub(crate) fn report(&self) -> SharedReport {
        locked(&self.report).clone()
    }

    /// Keeps a task that has completed although its run fails. The run's error gets it as its last task.
    pub(crate) fn keep_completed(&self, task: Task) {
        *locked(&self.completed) = Some(task.into());
    }

    /// Adds the task that has ended, if one has, and gives the report to the outcome.
    pub(crate) fn attach_to(&self, outcome: Result<Task>) -> Result<Task> {
        match outcome {
            Ok(mut task) => {
                self.add_task(&task);
                task.report = self.report();
                Ok(task)
            }
            Err(mut error) => {
                if let Some(task) = locked(&self.completed).take() {
                    error = error.with_last_task(*task);
                }
                if let Some(task) = error.last_task() {
                    self.add_task(task);
                }
                Err(error.with_report(self.report()))
            }
        }
    }

    fn add_task(&self, task: &Task) {
        let turn = task.turn.clone().filter(|_| task.status == TaskStatus::COMPLETED);
        // Another caller counts the cost of a replay.
        let cost = task.cost().filter(|_| !task.is_replay());
        locked(&self.report).get_mut().add_task(turn, cost);
    }
}
