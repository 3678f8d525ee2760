//! One session with a server, from its handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::RunningService;
use rmcp::{ClientLifecycleMode, ClientServiceExt, ErrorData, Peer, RoleClient, ServiceError};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::child::{Child, Launcher};
use super::http::Endpoint;
use super::inbox::Inbox;
use super::request_failure::{Delivery, RequestFailure};
use crate::error::{Error, ErrorKind, Result};
use crate::text::excerpt;

/// A server, and the way to reach it.
pub(super) struct Target {
    /// Its program or its URL, without anything secret.
    pub(super) name: String,
    pub(super) transport: Transport,
    pub(super) startup_timeout: Duration,
}

pub(super) enum Transport {
    Stdio(Launcher),
    Http(Endpoint),
}

/// What an error can tell of a server, beside the failure itself.
#[derive(Default)]
pub(super) struct Diagnostics {
    inbox: Arc<Inbox>,
    child: Option<Child>,
}

pub(super) struct Session {
    pub(super) peer: Peer<RoleClient>,
    service: Mutex<RunningService<RoleClient, ClientConfig>>,
    pub(super) diagnostics: Diagnostics,
}

impl Target {
    /// Tries `initialize` first, and `server/discover` only if that is refused. Rmcp's own
    /// `Auto` mode has the other order, which older servers meet with a crash or with silence.
    pub(super) async fn open(&self) -> Result<Session> {
        let started = Instant::now();
        let mut diagnostics = Diagnostics::default();
        let attempt = self.handshake(ClientLifecycleMode::Initialize, &mut diagnostics);
        let mut failure = match self.in_time(attempt).await {
            Ok(service) => return Ok(Session::new(service, diagnostics)),
            Err(failure) => failure,
        };
        let is_refused = failure.delivery == Delivery::Refused;
        match (&self.transport, &diagnostics.child) {
            (Transport::Stdio(_), None) => {
                return Err(self.error("cannot be started", failure, &diagnostics));
            }
            (Transport::Stdio(_), Some(child)) if is_refused => child.stop().await,
            (Transport::Stdio(_), Some(child)) => child.settle().await,
            (Transport::Http(_), _) => {}
        }
        if is_refused {
            let mut diagnostics = Diagnostics::default();
            let mode =
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            let time_left = self.startup_timeout.saturating_sub(started.elapsed());
            match timeout(time_left, self.handshake(mode, &mut diagnostics)).await {
                Ok(Ok(service)) => return Ok(Session::new(service, diagnostics)),
                // Such as a 401, which tells more than that the first handshake was refused.
                Ok(Err(second))
                    if matches!(
                        second.delivery,
                        Delivery::NotDelivered | Delivery::RateLimited
                    ) =>
                {
                    failure = second;
                }
                _ => {}
            }
        }
        if let Transport::Http(endpoint) = &self.transport
            && failure.delivery != Delivery::NotDelivered
            && endpoint.speaks_old_transport().await
        {
            let advice = "it speaks the old HTTP+SSE transport; use its URL for streamable HTTP, which often ends in /mcp";
            failure.problem = format!("{advice} ({})", failure.problem);
        }
        Err(self.error("did not start", failure, &diagnostics))
    }

    async fn handshake(
        &self,
        mode: ClientLifecycleMode,
        diagnostics: &mut Diagnostics,
    ) -> Result<RunningService<RoleClient, ClientConfig>, RequestFailure> {
        let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let mut stray_reply = diagnostics.inbox.stray_reply.subscribe();
        let serving = async {
            Ok(match &self.transport {
                Transport::Http(endpoint) => {
                    Box::pin(
                        client.serve_with_lifecycle(endpoint.transport(&diagnostics.inbox), mode),
                    )
                    .await?
                }
                Transport::Stdio(launcher) => {
                    let spawned = launcher.spawn(&diagnostics.inbox);
                    let (child, pipes) = spawned.map_err(|error| {
                        RequestFailure::caused_by(Delivery::NotDelivered, error)
                    })?;
                    diagnostics.child = Some(child);
                    Box::pin(client.serve_with_lifecycle(pipes, mode)).await?
                }
            })
        };
        tokio::select! {
            outcome = serving => outcome,
            Ok(()) = stray_reply.changed() => Err(RequestFailure::new(Delivery::Refused, &*stray_reply.borrow())),
        }
    }

    /// Limits `work` to the startup timeout.
    pub(super) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, RequestFailure>>,
    ) -> Result<T, RequestFailure> {
        let limit = self.startup_timeout;
        timeout(limit, work).await.unwrap_or_else(|_| {
            let problem =
                format!("no answer within {limit:?}; raise `startup_timeout` if that is expected");
            Err(RequestFailure::new(Delivery::MayHaveRun, problem))
        })
    }

    pub(super) fn error(
        &self,
        what: &str,
        failure: RequestFailure,
        diagnostics: &Diagnostics,
    ) -> Error {
        self.describe(what, failure, diagnostics, false)
    }

    pub(super) fn call_error(&self, failure: RequestFailure, diagnostics: &Diagnostics) -> Error {
        let may_have_run = failure.delivery == Delivery::MayHaveRun;
        let what = if may_have_run {
            "did not answer a call, which it may have run"
        } else {
            "did not run a call"
        };
        let error = self.describe(what, failure, diagnostics, may_have_run);
        if may_have_run { error } else { error.of_unsent_call() }
    }

    fn describe(
        &self,
        what: &str,
        failure: RequestFailure,
        diagnostics: &Diagnostics,
        may_have_run: bool,
    ) -> Error {
        let mut cause = match &self.transport {
            Transport::Http(endpoint) => endpoint.redact(&failure.problem),
            Transport::Stdio(_) => failure.problem.clone(),
        };
        let is_unreachable = failure.is_unreachable();
        let source = failure.source.filter(|_| cause == failure.problem);
        let mut stderr = String::new();
        cause = excerpt(&cause);
        if is_unreachable
            && let Transport::Http(Endpoint { proxy_hint: Some(hint), .. }) = &self.transport
        {
            cause = format!("{cause}; {hint}");
        }
        if let Some(child) = &diagnostics.child {
            if let Some(status) = child.exit_status() {
                cause = format!("{cause}; it ended with {status}");
            }
            if let Some(noise) = diagnostics.inbox.noise() {
                cause =
                    format!("{cause}; it wrote something other than MCP to its output: {noise}");
            }
            stderr = child.end_of_stderr();
        }
        let server = self.name.clone();
        let problem = format!("{what}: {cause}");
        let error = Error::new(ErrorKind::Mcp { server, problem, stderr, may_have_run })
            .with_retry_advice(Some(failure.delivery == Delivery::RateLimited));
        match source {
            Some(source) => error.caused_by(source),
            None => error,
        }
    }
}

impl Session {
    fn new(service: RunningService<RoleClient, ClientConfig>, diagnostics: Diagnostics) -> Self {
        Self { peer: service.peer().clone(), service: Mutex::new(service), diagnostics }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.peer.is_transport_closed()
    }

    pub(super) fn is_servers_own(&self, error: &ErrorData) -> bool {
        self.diagnostics.inbox.is_servers_own(error)
    }

    /// Awaits a request, and fails it if a reply comes that cannot be matched to any request.
    pub(super) async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, RequestFailure> {
        if self.has_ended() {
            self.close().await;
            return Err(RequestFailure::new(Delivery::NotDelivered, "the connection has closed"));
        }
        let mut stray_reply = self.diagnostics.inbox.stray_reply.subscribe();
        let bytes_written = || self.diagnostics.child.as_ref().map(Child::bytes_written);
        let written_before = bytes_written();
        let error = tokio::select! {
            biased;
            outcome = request => match outcome {
                Ok(reply) => return Ok(reply),
                Err(ServiceError::McpError(error)) if self.is_servers_own(&error) => {
                    return Err(RequestFailure::new(Delivery::Refused, error.message));
                }
                Err(error) => error,
            },
            Ok(()) = stray_reply.changed() => return Err(RequestFailure::new(Delivery::MayHaveRun, &*stray_reply.borrow())),
        };
        let is_pipe_closed =
            matches!(error, ServiceError::TransportClosed | ServiceError::TransportSend(_));
        let mut failure = RequestFailure::from(error);
        if is_pipe_closed && written_before.is_some() {
            // Once the session is closed, nothing more can be written.
            self.close().await;
            if bytes_written() == written_before {
                failure.delivery = Delivery::NotDelivered;
            }
        }
        Err(failure)
    }

    /// Ends the session. A child's processes are gone when this returns.
    pub(super) async fn close(&self) {
        let close_service = async { drop(self.service.lock().await.close().await) };
        match &self.diagnostics.child {
            Some(child) => {
                tokio::join!(close_service, child.stop());
            }
            None => close_service.await,
        }
    }
}
