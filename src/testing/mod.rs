//! A fake AiST service for testing your application (feature `testing`).
//!
//! It keeps state and speaks real HTTP, so the code under test uses an ordinary [`Client`]. A
//! [`Script`] says what the assistant does, and [`FakeService::tasks`] tells what happened.
//! [`FakeService::inject`] makes chosen requests go wrong.
//!
//! ```
//! use aist_client::testing::{FakeService, Script};
//! use aist_client::{HandlerMap, RunOptions, TaskRequest, text_input};
//! use serde_json::{Value, json};
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let service = FakeService::start(Script::new().call("get_time", json!({})).reply("Noon.")).await;
//! let client = service.client_builder().build()?;
//! let options = RunOptions::new()
//!     .tools(HandlerMap::new().on("get_time", |_: Value| async { "12:00" }))
//!     .poll_interval(Duration::from_millis(10));
//!
//! let task = client.run_task(TaskRequest::new(1, [text_input("Time?")]), options).await?;
//!
//! assert_eq!(task.text(), "Noon.");
//! assert_eq!(service.tasks()[0].outputs()[0].text(), "12:00");
//! # Ok(()) }
//! ```
//!
//! The service runs on a thread of its own and on real time, so do not pause tokio's clock. It holds
//! files in memory, so keep them small.
//!
//! # Which answers are guesses
//!
//! The routes, the shapes of tasks and items, and the limit of five active tasks follow the
//! service's docs and working clients. These answers are guesses, mostly the strictest plausible
//! one, so do not build on them:
//!
//! | Case | The fake's answer |
//! |---|---|
//! | Any refusal's body | `{"message": …}` |
//! | A wrong or missing token | 401 |
//! | An unknown task or route | 404 |
//! | A sixth active task | 429, with no `Retry-After` |
//! | A malformed body, empty `input`, blank result, or wrong or missing result id | 422 |
//! | Results for a task that is not interrupted; a cancel of one that has ended | 409 |
//! | Accepted results or cancel | 204, in effect at once |
//! | The list of tasks | `{"data": […]}`, newest first |
//! | The working status | `running` |
//! | A canceled task's `error` | the cancel's reason |
//! | `canceled` in the reply to `cancel-interrupted` | a number |
//! | A turn's `messages` | the input and the output, without tool calls |
//! | An upload whose extension is not a documented one | 422 |
//! | A storage request with an `Authorization` header | 400, so that a leak shows |
//! | The storage URL | `/storage` on the same port |
//! | Any `assistant_id`, unknown field or unknown item type | accepted |
//!
//! [`Client`]: crate::Client

mod account;
mod assistant;
mod bodies;
mod fault;
#[cfg(feature = "chat")]
mod model;
mod record;
mod route;
mod script;
mod server;
mod service;
mod storage;

pub use fault::Fault;
pub use record::{FakeRound, FakeTask};
pub use route::Route;
pub use script::Script;
pub use service::FakeService;
pub use storage::FakeFile;
