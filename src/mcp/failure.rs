//! Says in plain words what went wrong with a server, and whether a request may have reached it.

use std::error::Error as StdError;

use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ErrorData, ServiceError};

use crate::error::{BoxError, with_causes};

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

/// The code of an error reply that this crate makes up, in place of a reply that it cannot use.
pub(super) const UNUSABLE_REPLY: ErrorCode = ErrorCode(i32::MIN);

/// Rmcp gives these to a call whose session has ended, in the same form as a server's own errors.
const LOST_SESSION_MESSAGES: [&str; 2] = [
    "Session expired (HTTP 404)",
    "streamable HTTP session was re-initialized before the response arrived",
];

/// Whether the server itself sent this error, as its answer to the request.
pub(super) fn is_servers_own(error: &ErrorData) -> bool {
    error.code != UNUSABLE_REPLY && !LOST_SESSION_MESSAGES.contains(&&*error.message)
}

/// Why a request to a server failed, before the server is named in an error.
pub(super) struct Failure {
    pub(super) problem: String,
    pub(super) source: Option<BoxError>,
    pub(super) delivery: Delivery,
}

/// How far the failed request came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// It did not reach the server, or did not pass its check of credentials.
    NotDelivered,
    /// The server said that it will not carry it out.
    Refused,
    MayHaveRun,
}

impl Failure {
    pub(super) fn new(delivery: Delivery, problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), source: None, delivery }
    }

    pub(super) fn caused_by(
        delivery: Delivery,
        source: impl StdError + Send + Sync + 'static,
    ) -> Self {
        Self { problem: with_causes(&source), source: Some(source.into()), delivery }
    }

    pub(super) fn too_large() -> Self {
        let limit = DEFAULT_MAX_LINE_LENGTH >> 20;
        Self::new(Delivery::MayHaveRun, format!("its reply is over the limit of {limit} MiB"))
    }

    fn with_status(status: u16, detail: &str) -> Self {
        let delivery = match status {
            401 | 403 | 307 | 308 => Delivery::NotDelivered,
            400..=407 | 409..=499 => Delivery::Refused,
            _ => Delivery::MayHaveRun,
        };
        let advice = match status {
            401 | 403 => "; check `token` and `header`",
            300..=399 => "; only 307 and 308 within one origin are followed",
            _ => "",
        };
        let detail = detail.trim_end_matches([':', ' ']);
        Self::new(delivery, format!("it answered HTTP {status}{detail}{advice}"))
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        let may_have_run = |problem: &str| Self::new(Delivery::MayHaveRun, problem);
        match error {
            ServiceError::McpError(error) if is_servers_own(&error) => {
                Self::new(Delivery::Refused, error.message)
            }
            ServiceError::McpError(error) if error.code == UNUSABLE_REPLY => {
                may_have_run(&error.message)
            }
            ServiceError::McpError(_) => {
                may_have_run("it lost the session (HTTP 404), as after a restart")
            }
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

impl From<ClientInitializeError> for Failure {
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

impl From<DynamicTransportError> for Failure {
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

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Client(error) if error.is_connect() => {
                Self::caused_by(Delivery::NotDelivered, error.without_url())
            }
            HttpError::Client(error) => Self::caused_by(Delivery::MayHaveRun, error.without_url()),
            HttpError::HttpStatus(error) => Self::with_status(error.status, ""),
            HttpError::AuthRequired(_) => Self::with_status(401, ""),
            HttpError::InsufficientScope(_) => Self::with_status(403, ""),
            HttpError::SessionExpired | HttpError::ReinitializationFailed(_) => {
                Self::new(Delivery::NotDelivered, "it lost the session, and gave no new one")
            }
            HttpError::ResponseBodyTooLarge { .. } => Self::too_large(),
            // Rmcp keeps other statuses only in this text, as in "HTTP 400 Bad Request: body".
            HttpError::UnexpectedServerResponse(text) => {
                let parts = text.strip_prefix("HTTP ").and_then(|rest| rest.split_at_checked(3));
                match parts.and_then(|(status, detail)| Some((status.parse().ok()?, detail))) {
                    Some((status, detail)) => Self::with_status(status, detail),
                    None => {
                        Self::new(Delivery::MayHaveRun, format!("its reply cannot be read: {text}"))
                    }
                }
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
