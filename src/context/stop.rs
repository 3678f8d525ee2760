//! Why a run stops before its task has ended.

use crate::error::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    Deadline,
    /// The cancellation token fired.
    Cancelled,
    /// The run's key was canceled, with `cancel_run`.
    Revoked,
    /// The detach token fired.
    Detached,
    /// The run's future was dropped.
    Dropped,
    /// Another process has become the run's owner in the journal.
    TakenOver,
    /// The service or the journal cannot be used for now.
    OutOfReach,
    /// A handler, a hook or a request failed, or a limit was reached.
    Failed,
}

impl StopReason {
    /// The reason of a run that ends with `error`.
    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Timeout { .. } => Self::Deadline,
            ErrorKind::Cancelled { by_key: true } => Self::Revoked,
            ErrorKind::Cancelled { .. } => Self::Cancelled,
            ErrorKind::Detached { .. } => Self::Detached,
            ErrorKind::TakenOver { .. } => Self::TakenOver,
            ErrorKind::Journal { .. } | ErrorKind::Connect { .. } => Self::OutOfReach,
            _ if error.is_transient() || error.is_unauthorized() => Self::OutOfReach,
            _ => Self::Failed,
        }
    }
}
