//! Turns a panic in the application's code into an error.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::error::BoxError;

#[derive(Debug, thiserror::Error)]
#[error("panicked: {0}")]
pub(crate) struct Panic(String);

pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Panic(literal.or(formatted).unwrap_or("no message").into())
    })?
}
