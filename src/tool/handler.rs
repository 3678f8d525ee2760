//! The functions that can answer a call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::context::ToolContext;
use super::output::{HandlerResult, IntoToolOutput};
use crate::task::{ToolCall, ToolOutput};
use crate::text::{excerpt, read_lenient};

/// A closure or `async fn` that takes the arguments `A`, and optionally a [`ToolContext`], and
/// returns anything [`IntoToolOutput`].
///
/// It is implemented for you. `Shape` tells the two signatures apart, and is always inferred.
///
/// ```
/// use aist_client::{HandlerMap, HandlerResult, ToolContext};
/// use serde_json::Value;
///
/// async fn whoami(_: (), context: ToolContext) -> HandlerResult<String> {
///     Ok(context.state::<String>()?.clone())
/// }
///
/// let handlers = HandlerMap::new()
///     .on("whoami", whoami)
///     .on("echo", |arguments: Value| async move { arguments });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool handler",
    label = "expected `|args: A| async {{ … }}` or `|args: A, context: ToolContext| async {{ … }}`",
    note = "a handler is async, takes its arguments by value, and names their types; `|(): ()|` takes none",
    note = "it returns `String`, `&'static str`, `Value`, `Json<T>`, `()` or `ToolOutput`, or a `HandlerResult` of one",
    note = "around code that returns `anyhow::Result` or another `Result`, write `Ok(work().await?)`",
    note = "it is called many times and from any thread: clone what it captures before `async move`, and hold nothing that is not `Send` across an `await`"
)]
pub trait Handler<A, Shape>: sealed::Start<A, Shape> {}

mod sealed {
    use super::{HandlerFuture, ToolContext};

    pub trait Start<A, Shape>: Send + Sync + 'static {
        fn start(&self, arguments: A, context: ToolContext) -> HandlerFuture;
    }
}

#[diagnostic::do_not_recommend]
impl<A, Shape, H: sealed::Start<A, Shape>> Handler<A, Shape> for H {}

impl<A, H, F> sealed::Start<A, fn(A)> for H
where
    H: Fn(A) -> F + Send + Sync + 'static,
    F: Future<Output: IntoToolOutput> + Send + 'static,
{
    fn start(&self, arguments: A, context: ToolContext) -> HandlerFuture {
        into_work(context.has_output_schema, self(arguments))
    }
}

impl<A, H, F> sealed::Start<A, fn(A, ToolContext)> for H
where
    H: Fn(A, ToolContext) -> F + Send + Sync + 'static,
    F: Future<Output: IntoToolOutput> + Send + 'static,
{
    fn start(&self, arguments: A, context: ToolContext) -> HandlerFuture {
        into_work(context.has_output_schema, self(arguments, context))
    }
}

type HandlerFuture = BoxFuture<'static, HandlerResult<ToolOutput>>;

fn into_work(
    has_output_schema: bool,
    answer: impl Future<Output: IntoToolOutput> + Send + 'static,
) -> HandlerFuture {
    Box::pin(async move {
        let answer = answer.await;
        if has_output_schema { answer.into_data_output() } else { answer.into_tool_output() }
    })
}

/// A handler with its arguments, not yet started.
pub(super) type PreparedCall = Box<dyn FnOnce(ToolContext) -> HandlerFuture + Send>;

/// A handler, with the type of its arguments erased. It reads a call's arguments, or says what is wrong with
/// them, before anything runs. So no guard asks a person about a call that cannot be made.
pub(super) type BoundHandler = Arc<dyn Fn(&ToolCall) -> Result<PreparedCall, String> + Send + Sync>;

pub(super) fn bind_arguments<A, Shape>(handler: impl Handler<A, Shape>) -> BoundHandler
where
    A: DeserializeOwned + Send + 'static,
{
    bind(handler, |call| read(&call.arguments))
}

pub(super) fn bind_whole_call<Shape>(handler: impl Handler<ToolCall, Shape>) -> BoundHandler {
    bind(handler, |call| Ok(call.clone()))
}

fn bind<A: Send + 'static, Shape>(
    handler: impl Handler<A, Shape>,
    arguments_of: fn(&ToolCall) -> Result<A, String>,
) -> BoundHandler {
    let handler = Arc::new(handler);
    Arc::new(move |call| {
        let handler = Arc::clone(&handler);
        let arguments = arguments_of(call)?;
        Ok(Box::new(move |context| handler.start(arguments, context)))
    })
}

fn read<A: DeserializeOwned>(arguments: &Value) -> Result<A, String> {
    // No arguments are `{}` on the wire, and `null` to `()` and to unit structs.
    let is_empty = arguments.as_object().is_some_and(Map::is_empty);
    A::deserialize(arguments)
        .or_else(|error| if is_empty { A::deserialize(Value::Null) } else { Err(error) })
        .or_else(|_| read_lenient(&arguments.to_string()))
        // Tracking the path costs time, so only arguments that failed are read again for it.
        .or_else(|_| serde_path_to_error::deserialize(arguments))
        .map_err(|error| excerpt(&error.to_string()))
}
