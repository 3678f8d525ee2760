//! The session with a server, and the errors that name it.

use std::iter::successors;
use std::process::Command;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::AUTHORIZATION;
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceExt};
use tokio::time::timeout;

use super::child::ChildWatch;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::http::{BaseUrl, Connectors, NO_TIME_LIMIT, Settings, Token};
use crate::text::excerpt;

pub(super) struct Connection {
    pub(super) service: RunningService<RoleClient, ()>,
    pub(super) origin: Origin,
}

/// What an error says about a server, and what it must not.
#[derive(Default)]
pub(super) struct Origin {
    pub(super) name: String,
    child: Option<ChildWatch>,
    token: Option<Token>,
    query: Option<String>,
}

impl Connection {
    pub(super) async fn spawn(command: Command, limit: Duration) -> Result<Self> {
        let origin =
            Origin { name: command.get_program().to_string_lossy().into(), ..Origin::default() };
        match ChildWatch::spawn(command) {
            Ok((child, pipes)) => {
                Self::open(Origin { child: Some(child), ..origin }, pipes, limit).await
            }
            Err(error) => Err(origin.failed("cannot be started", error).await),
        }
    }

    pub(super) async fn connect(url: &str, token: Option<Token>, limit: Duration) -> Result<Self> {
        let name = format!("{:?}", BaseUrl::parse(url, "MCP server's URL")?);
        // Parsed again, because a base URL loses its last slash, and a server may need that.
        let url = Url::parse(url).map_err(|error| {
            Error::invalid_input("the MCP server's URL is not valid").caused_by(error)
        })?;
        let settings = Settings { request_timeout: NO_TIME_LIMIT, ..Settings::default() };
        let client = Connectors::new(&settings)?.for_url(&url).clone();
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        config.custom_headers.extend(token.as_ref().map(|token| (AUTHORIZATION, token.header())));
        let origin = Origin {
            name,
            child: None,
            token,
            query: url.query().filter(|query| !query.is_empty()).map(Into::into),
        };
        Self::open(origin, StreamableHttpClientTransport::with_client(client, config), limit).await
    }

    async fn open<E, Kind>(
        origin: Origin,
        transport: impl IntoTransport<RoleClient, E, Kind>,
        limit: Duration,
    ) -> Result<Self>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let service = origin.within(limit, "did not start", Box::pin(().serve(transport))).await?;
        Ok(Self { service, origin })
    }

    pub(super) async fn list_tools(&self, limit: Duration) -> Result<Vec<rmcp::model::Tool>> {
        self.origin
            .within(limit, "did not list its tools", self.service.peer().list_all_tools())
            .await
    }
}

impl Origin {
    async fn within<T>(
        &self,
        limit: Duration,
        failure: &str,
        work: impl Future<Output = Result<T, impl Into<BoxError>>>,
    ) -> Result<T> {
        let cause = match timeout(limit, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.into(),
            Err(_) => {
                format!("no answer within {limit:?}; raise `startup_timeout` if that is expected")
                    .into()
            }
        };
        Err(self.failed(failure, cause).await)
    }

    pub(super) async fn failed(&self, failure: &str, cause: impl Into<BoxError>) -> Error {
        let cause = cause.into();
        let (fate, stderr) = match &self.child {
            Some(child) => child.last_words().await,
            None => (None, String::new()),
        };
        let chain = successors(Some(&*cause as &dyn std::error::Error), |&cause| cause.source());
        let said = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let mut redacted =
            self.token.as_ref().map_or_else(|| said.clone(), |token| token.redact(&said));
        if let Some(query) = &self.query {
            redacted = redacted.replace(query, "[query]");
        }
        let problem = format!("{failure}: {}", fate.unwrap_or_else(|| excerpt(&redacted)));
        let error = Error::new(ErrorKind::Mcp { server: self.name.clone(), problem, stderr });
        if redacted == said && self.query.is_none() { error.caused_by(cause) } else { error }
    }
}
