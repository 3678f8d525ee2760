//! Contains a panic in the application's code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("panicked: {0}")]
struct Panic(String);

pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Panic(literal.or(formatted).unwrap_or("no message").into())
    })?
}

/// For a callback that only watches, and so must not be able to end a run or its clean-up.
pub(crate) fn ignore_panic(callback: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(callback));
}
