//! What became of the task of a run that ended early.

/// What became of the task of a run that ended early; see [`Error::cleanup`](crate::Error::cleanup).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cleanup {
    /// There was nothing to cancel: no task was made, it had ended, or the service does not know
    /// it. Errors that do not come from a run say this too.
    NotNeeded,
    /// The task was canceled, and its slot is free.
    Confirmed,
    /// The cancel goes on in the background; see
    /// [`Client::wait_for_cleanup`](crate::Client::wait_for_cleanup).
    Pending,
    /// The task may still hold a slot: the cancel failed, or the task's uuid never arrived. If
    /// there is a uuid, cancel it later with [`Client::cancel_task`](crate::Client::cancel_task).
    Failed,
    /// The task was left alone on purpose: by `keep_task_on_error`, by the detach token, by a resume
    /// that never read it, or for the next try with its key.
    Kept,
}

impl Cleanup {
    /// Follows the task's uuid in an error's message.
    pub(super) fn note(self, is_keyed: bool) -> &'static str {
        match self {
            Self::NotNeeded => "",
            Self::Confirmed => " was canceled",
            Self::Pending => " is being canceled",
            Self::Failed => " could not be canceled, and may hold a slot",
            Self::Kept if is_keyed => {
                " was kept, and holds a slot until you run the same key again"
            }
            Self::Kept => " was left as it is; resume or cancel it",
        }
    }
}
