//! One request: authorization, time and size limits, retries and error bodies.

mod connectors;
mod credentials;
#[cfg(feature = "chat")]
mod event_stream;
mod explanation;
mod pools;
mod reply;
mod request;
mod retry;
mod sender;
mod settings;
mod token;
mod transfer;
mod url;

#[cfg(feature = "mcp")]
pub(crate) use connectors::Connectors;
pub(crate) use credentials::TokenProvider;
#[cfg(feature = "chat")]
pub(crate) use event_stream::{EventOutcome, EventReader};
pub(crate) use reply::Reply;
pub(crate) use request::{Repeat, Request};
pub use retry::RetryPolicy;
pub(crate) use sender::{Http, NO_TIME_LIMIT};
#[cfg(feature = "mcp")]
pub(crate) use settings::parse_header;
pub(crate) use settings::{Settings, connection_setters};
pub(crate) use token::Token;
pub use transfer::Progress;
pub(crate) use transfer::{FilePart, OnProgress};
pub(crate) use url::BaseUrl;
