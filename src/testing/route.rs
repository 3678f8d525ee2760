//! The routes that the fake service knows.

use wiremock::Request;

/// A route of the service.
///
/// Needs the feature `testing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// `POST /api/tasks`
    CreateTask,
    /// `GET /api/tasks/{uuid}`
    GetTask,
    /// `POST /api/tasks/{uuid}/tool-results`
    SubmitToolResults,
    /// `POST /api/tasks/{uuid}/cancel`
    CancelTask,
    /// `POST /api/tasks/cancel-interrupted`
    CancelInterruptedTasks,
    /// `POST /api/files`
    UploadFile,
    /// `GET /api/storage/base`
    GetStorageBase,
    /// `GET` of a file in storage
    DownloadFile,
    /// `GET /api/tasks`
    ListTasks,
}

impl Route {
    /// The route of `request`, and the id in its path if it has one.
    pub(super) fn of(request: &Request) -> Option<(Self, &str)> {
        let segments: Vec<&str> = request.url.path_segments()?.collect();
        Some(match (request.method.as_str(), segments.as_slice()) {
            ("POST", ["api", "tasks"]) => (Self::CreateTask, ""),
            ("POST", ["api", "tasks", "cancel-interrupted"]) => (Self::CancelInterruptedTasks, ""),
            ("GET", ["api", "tasks"]) => (Self::ListTasks, ""),
            ("GET", ["api", "tasks", uuid]) => (Self::GetTask, uuid),
            ("POST", ["api", "tasks", uuid, "tool-results"]) => (Self::SubmitToolResults, uuid),
            ("POST", ["api", "tasks", uuid, "cancel"]) => (Self::CancelTask, uuid),
            ("POST", ["api", "files"]) => (Self::UploadFile, ""),
            ("GET", ["api", "storage", "base"]) => (Self::GetStorageBase, ""),
            ("GET", ["storage", "files", id]) => (Self::DownloadFile, id),
            _ => return None,
        })
    }
}
