//! The tasks that a client's runs are driving, so that no resume drives one a second time.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use crate::recovery::locked;

#[derive(Default)]
pub(super) struct DrivenTasks {
    uuids: Mutex<HashSet<String>>,
    released: Notify,
}

/// Marks a task as driven until it is dropped.
pub(super) struct DrivenTask {
    tasks: Arc<DrivenTasks>,
    uuid: String,
}

impl DrivenTasks {
    /// `None` if another run drives the task.
    pub(super) fn try_mark(self: &Arc<Self>, uuid: &str) -> Option<DrivenTask> {
        let is_free = self.uuids().insert(uuid.into());
        is_free.then(|| DrivenTask { tasks: Arc::clone(self), uuid: uuid.into() })
    }

    /// Waits until no other run drives the task.
    pub(super) async fn mark(self: &Arc<Self>, uuid: &str) -> DrivenTask {
        loop {
            let released = self.released.notified();
            if let Some(mark) = self.try_mark(uuid) {
                return mark;
            }
            released.await;
        }
    }

    fn uuids(&self) -> MutexGuard<'_, HashSet<String>> {
        locked(&self.uuids)
    }
}

impl Drop for DrivenTask {
    fn drop(&mut self) {
        self.tasks.uuids().remove(&self.uuid);
        self.tasks.released.notify_waiters();
    }
}
