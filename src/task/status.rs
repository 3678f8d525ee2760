//! Where a task stands.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::lenient::null_as_default;

/// A task's status.
///
/// The known statuses are constants, which work in a `match`. Any other means that the task is
/// still at work; read its name with [`as_str`](Self::as_str).
///
/// ```
/// use aist_client::TaskStatus;
///
/// let status = TaskStatus::from("thinking");
/// let label = match status {
///     TaskStatus::COMPLETED => "done",
///     TaskStatus::INTERRUPTED => "calling tools",
///     _ => status.as_str(),
/// };
/// assert_eq!(label, "thinking");
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TaskStatus(Name);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    Pending,
    Interrupted,
    Completed,
    Failed,
    Canceled,
    Other(String),
}

impl TaskStatus {
    /// Created, and not yet started.
    pub const PENDING: Self = Self(Name::Pending);
    /// Waiting for tool results. The task holds its slot meanwhile.
    pub const INTERRUPTED: Self = Self(Name::Interrupted);
    /// Ended with an answer.
    pub const COMPLETED: Self = Self(Name::Completed);
    /// Ended with an error.
    pub const FAILED: Self = Self(Name::Failed);
    /// Ended on request.
    pub const CANCELED: Self = Self(Name::Canceled);

    /// The name that the service uses.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Name::Pending => "pending",
            Name::Interrupted => "interrupted",
            Name::Completed => "completed",
            Name::Failed => "failed",
            Name::Canceled => "canceled",
            Name::Other(name) => name,
        }
    }

    /// Whether the task has ended, and so holds no slot.
    pub fn is_terminal(&self) -> bool {
        matches!(*self, Self::COMPLETED | Self::FAILED | Self::CANCELED)
    }
}

impl From<&str> for TaskStatus {
    fn from(name: &str) -> Self {
        [Self::PENDING, Self::INTERRUPTED, Self::COMPLETED, Self::FAILED, Self::CANCELED]
            .into_iter()
            .find(|known| known.as_str() == name)
            .unwrap_or_else(|| Self(Name::Other(name.into())))
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl Serialize for TaskStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for TaskStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        null_as_default(deserializer).map(|name: String| name.as_str().into())
    }
}
