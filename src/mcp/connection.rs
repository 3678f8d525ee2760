//! Holds the session with a server, and starts a child again if it has died.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, DEFAULT_MRTR_MAX_ROUNDS, ErrorCode,
};
use rmcp::{ErrorData, ServiceError};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::listing::{ListedTool, list_tools};
use super::request_failure::{Delivery, RequestFailure};
use super::session::{Diagnostics, Session, Target};
use crate::error::{Error, Result};
use crate::task::ToolOutput;

const MAX_RESTARTS: usize = 5;
const RESTART_WINDOW: Duration = Duration::from_secs(60);

/// Between the parts of a call that the server carries out in several.
const PAUSE_BETWEEN_PARTS: Duration = Duration::from_millis(100);

/// The codes with which a server says that it has not taken a request.
const NOT_TAKEN: [ErrorCode; 6] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];

/// The TypeScript SDK also sends `INVALID_PARAMS` after a tool has run, if its result is malformed. Only these
/// words show that.
const MALFORMED_RESULT: [&str; 3] =
    ["Invalid tools/call result", "Invalid structured content", "no structured content"];

pub(super) struct Connection {
    pub(super) target: Target,
    restarts: bool,
    state: Mutex<State>,
}

struct State {
    /// `None` after a shutdown.
    session: Option<Arc<Session>>,
    recent_restarts: Vec<Instant>,
}

/// A server's answer to a call.
pub(super) enum Reply {
    Result(CallToolResult),
    /// A protocol error, as the tool error that the model reads.
    Error(ToolOutput),
}

impl Connection {
    pub(super) async fn open(target: Target, restarts: bool) -> Result<Self> {
        let session = Some(Arc::new(target.open().await?));
        Ok(Self {
            target,
            restarts,
            state: Mutex::new(State { session, recent_restarts: Vec::new() }),
        })
    }

    pub(super) async fn list_tools(&self) -> Result<Vec<ListedTool>> {
        const WHAT: &str = "did not list its tools";
        let session = self.session(WHAT).await?;
        let listed = self.target.in_time(list_tools(&session)).await;
        listed.map_err(|failure| self.target.error(WHAT, failure, &session.diagnostics))
    }

    /// If this is dropped, rmcp tells the server to cancel the call.
    pub(super) async fn call(&self, call: CallToolRequestParams) -> Result<Reply> {
        loop {
            let session =
                self.session("did not run a call").await.map_err(Error::of_unsent_call)?;
            match call_in_parts(&session, call.clone()).await {
                // The child was dead already, and none of the call was written to it.
                Err(failure)
                    if self.restarts
                        && failure.delivery == Delivery::NotDelivered
                        && session.has_ended() => {}
                outcome => {
                    return outcome
                        .map_err(|failure| self.target.call_error(failure, &session.diagnostics));
                }
            }
        }
    }

    pub(super) async fn shut_down(&self) {
        // The lock is held to the end, so that a second caller waits for it too.
        let mut state = self.state.lock().await;
        if let Some(session) = state.session.take() {
            session.close().await;
        }
    }

    /// The current session, or a new one in place of one that has ended. `what` starts an error.
    async fn session(&self, what: &str) -> Result<Arc<Session>> {
        let refusal = |problem, diagnostics: &Diagnostics| {
            self.target.error(
                what,
                RequestFailure::new(Delivery::NotDelivered, problem),
                diagnostics,
            )
        };
        let mut state = self.state.lock().await;
        let Some(session) = state.session.clone() else {
            return Err(refusal("it was shut down".into(), &Diagnostics::default()));
        };
        if !self.restarts || !session.has_ended() {
            return Ok(session);
        }
        session.close().await;
        state.recent_restarts.retain(|restart| restart.elapsed() < RESTART_WINDOW);
        if state.recent_restarts.len() >= MAX_RESTARTS {
            let problem = format!(
                "it was restarted {MAX_RESTARTS} times within {RESTART_WINDOW:?}, so the next restart must wait"
            );
            return Err(refusal(problem, &session.diagnostics));
        }
        state.recent_restarts.push(Instant::now());
        let session = Arc::new(Box::pin(self.target.open()).await?);
        state.session = Some(Arc::clone(&session));
        Ok(session)
    }
}

/// A server may answer with only a state, and go on with the call when it gets that back.
async fn call_in_parts(
    session: &Session,
    mut call: CallToolRequestParams,
) -> Result<Reply, RequestFailure> {
    for part in 0..DEFAULT_MRTR_MAX_ROUNDS {
        let request = async {
            match session.peer.call_tool_once(call.clone()).await {
                Err(ServiceError::McpError(error)) if session.is_servers_own(&error) => {
                    Ok(Err(error))
                }
                outcome => outcome.map(Ok),
            }
        };
        call.request_state = match session.request(request).await {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(Reply::Result(result)),
            Ok(Ok(CallToolResponse::InputRequired(wanted)))
                if wanted.request_state.is_some()
                    && wanted.input_requests.iter().all(BTreeMap::is_empty) =>
            {
                wanted.request_state
            }
            Ok(Ok(_)) => return Err(ServiceError::UnexpectedResponse.into()),
            // This is how many servers refuse arguments that the model can correct.
            Ok(Err(error)) if part == 0 && was_not_taken(&error) => {
                return Ok(Reply::Error(ToolOutput::error(error.message)));
            }
            Ok(Err(error)) => return Ok(Reply::Error(ToolOutput::in_doubt(error.message))),
            Err(failure) if part == 0 => return Err(failure),
            // The parts before this one have run.
            Err(failure) => {
                return Err(RequestFailure { delivery: Delivery::MayHaveRun, ..failure });
            }
        };
        sleep(PAUSE_BETWEEN_PARTS).await;
    }
    Err(RequestFailure::new(
        Delivery::MayHaveRun,
        format!("it has no result after {DEFAULT_MRTR_MAX_ROUNDS} requests"),
    ))
}

fn was_not_taken(error: &ErrorData) -> bool {
    NOT_TAKEN.contains(&error.code)
        && !MALFORMED_RESULT.iter().any(|words| error.message.contains(words))
}
