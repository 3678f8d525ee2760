//! One request: authorization, time and size limits, retries and error bodies.

mod body;
mod certificates;
mod connector;
mod credentials;
#[cfg(feature = "chat")]
mod event_stream;
mod explanation;
mod incoming;
mod pools;
mod proxies;
mod reply;
mod request;
mod retry;
mod sender;
mod settings;
mod token;
mod transfer;
mod url;

#[cfg(feature = "mcp")]
pub(crate) use body::{Body, lossy_text};
#[cfg(feature = "mcp")]
pub(crate) use certificates::advice_on_certificate;
#[cfg(feature = "postgres")]
pub(crate) use certificates::is_of_version_1;
pub(crate) use credentials::TokenProvider;
#[cfg(feature = "chat")]
pub(crate) use event_stream::{EventOutcome, EventReader};
#[cfg(feature = "mcp")]
pub(crate) use pools::Pools;
pub(crate) use reply::Reply;
pub(crate) use request::{RateLimitHook, Request, RetryRule};
pub use retry::RetryPolicy;
pub(crate) use sender::Http;
#[cfg(feature = "mcp")]
pub(crate) use sender::NO_TIME_LIMIT;
#[cfg(feature = "mcp")]
pub(crate) use settings::parse_header;
pub(crate) use settings::{Settings, certificate_setters, connection_setters};
pub(crate) use token::Token;
pub use transfer::Progress;
pub(crate) use transfer::{FilePart, OnProgress};
pub(crate) use url::BaseUrl;
