//! Says in plain words what went wrong with a server, and whether a request may have reached it.

use std::error::Error as StdError;

use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::error::{BoxError, with_causes};
use crate::http::advice_on_certificate;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

/// The code of an error reply that this crate makes up, in place of a reply that it cannot use.
pub(super) const UNUSABLE_REPLY: ErrorCode = ErrorCode(i32::MIN);

pub(super) const MAX_REPLY_BYTES: usize = DEFAULT_MAX_LINE_LENGTH;

#[derive(Debug, thiserror::Error)]
#[error("its reply is over the maximum size of {} MiB", MAX_REPLY_BYTES >> 20)]
pub(super) struct TooLarge;

/// An HTTP status that is no success, with the server's words.
#[derive(Debug, thiserror::Error)]
#[error("it answered HTTP {status}{}{detail}", if detail.is_empty() { "" } else { ": " })]
pub(super) struct RefusalStatus {
    pub(super) status: u16,
    pub(super) detail: String,
}

/// Why a request to a server failed, before the server is named in an error.
pub(super) struct RequestFailure {
    pub(super) problem: String,
    pub(super) source: Option<BoxError>,
    pub(super) delivery: Delivery,
}

/// How far the failed request came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// It did not reach the server, or did not pass its check of credentials.
    NotDelivered,
    /// The server is too busy for it now.
    RateLimited,
    /// The server said that it will not carry it out.
    Refused,
    MayHaveRun,
}

impl RequestFailure {
    pub(super) fn new(delivery: Delivery, problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), source: None, delivery }
    }

    pub(super) fn caused_by(
        delivery: Delivery,
        source: impl StdError + Send + Sync + 'static,
    ) -> Self {
        Self { problem: with_causes(&source), source: Some(source.into()), delivery }
    }

    pub(super) fn is_unreachable(&self) -> bool {
        self.source
            .as_ref()
            .and_then(|source| source.downcast_ref())
            .is_some_and(reqwest::Error::is_connect)
    }

    pub(super) fn too_large() -> Self {
        Self::new(Delivery::MayHaveRun, TooLarge.to_string())
    }
}

impl From<RefusalStatus> for RequestFailure {
    fn from(refusal: RefusalStatus) -> Self {
        let delivery = match refusal.status {
            401 | 403 | 307 | 308 => Delivery::NotDelivered,
            429 => Delivery::RateLimited,
            // AWS AgentCore sends 424 for a tool that crashed.
            400..=407 | 409..=423 | 425..=499 => Delivery::Refused,
            _ => Delivery::MayHaveRun,
        };
        let advice = match refusal.status {
            401 | 403 => "; check `token` and `header`",
            300..=399 => "; only 307 and 308 within one origin are followed",
            _ => "",
        };
        Self::new(delivery, format!("{refusal}{advice}"))
    }
}

/// For an error that is not the server's own answer.
impl From<ServiceError> for RequestFailure {
    fn from(error: ServiceError) -> Self {
        let may_have_run = |problem: &str| Self::new(Delivery::MayHaveRun, problem);
        match error {
            ServiceError::McpError(error) => may_have_run(&error.message),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => may_have_run("the connection closed"),
            ServiceError::ResponseTooLarge { .. } => Self::too_large(),
            ServiceError::UnexpectedResponse => {
                may_have_run("its reply cannot be read as a result")
            }
            other => Self::caused_by(Delivery::MayHaveRun, other),
        }
    }
}

impl From<ClientInitializeError> for RequestFailure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::JsonRpcError(error) => {
                Self::new(Delivery::Refused, error.message)
            }
            ClientInitializeError::ConnectionClosed(_) => ServiceError::TransportClosed.into(),
            other => Self::caused_by(Delivery::MayHaveRun, other),
        }
    }
}

impl From<DynamicTransportError> for RequestFailure {
    fn from(error: DynamicTransportError) -> Self {
        match error.error.downcast::<HttpError>() {
            Ok(error) => (*error).into(),
            Err(other) => Self {
                problem: other.to_string(),
                source: Some(other),
                delivery: Delivery::MayHaveRun,
            },
        }
    }
}

impl From<reqwest::Error> for RequestFailure {
    fn from(error: reqwest::Error) -> Self {
        match advice_on_certificate(&error) {
            Some(problem) => Self { problem, ..Self::caused_by(Delivery::NotDelivered, error) },
            None if error.is_connect() => Self::caused_by(Delivery::NotDelivered, error),
            None => Self::caused_by(Delivery::MayHaveRun, error),
        }
    }
}

impl From<HttpError> for RequestFailure {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Client(error) => error.without_url().into(),
            HttpError::Io(error) => match error.downcast::<RefusalStatus>() {
                Ok(refusal) => refusal.into(),
                Err(other) => Self::caused_by(Delivery::MayHaveRun, other),
            },
            HttpError::SessionExpired | HttpError::ReinitializationFailed(_) => {
                Self::new(Delivery::NotDelivered, "it lost the session, and gave no new one")
            }
            HttpError::UnexpectedContentType(kind) => {
                let kind = kind.as_deref().unwrap_or("no content type");
                Self::new(
                    Delivery::MayHaveRun,
                    format!("it answered with {kind}, and not with JSON or events"),
                )
            }
            other => Self::caused_by(Delivery::MayHaveRun, other),
        }
    }
}
