//! Turns a task that did not complete into an error.

use super::{Error, ErrorKind, Result};
use crate::task::Task;

impl Task {
    /// The task, unless it failed or was canceled.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TaskFailed`], which still holds the task.
    pub fn error_for_status(self) -> Result<Self> {
        if !self.has_failed() {
            return Ok(self);
        }
        let uuid = self.uuid.clone();
        Err(Error::new(ErrorKind::TaskFailed { task: Box::new(self) }).about_task(&uuid))
    }
}
