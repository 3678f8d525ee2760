//! Tools, and the dispatcher that runs them: calls in, results out. No HTTP.

mod output;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::panic::catch_panic;
use crate::stop::Stop;
use crate::task::{ToolCall, ToolDefinition, ToolOutput, ToolResult};
pub use output::{HandlerResult, IntoToolOutput, Json};

pub(crate) type Handler =
    Arc<dyn Fn(ToolCall) -> BoxFuture<'static, HandlerResult<ToolOutput>> + Send + Sync>;

/// A definition with its handler.
#[derive(Clone, Debug)]
pub struct Tool(ToolDefinition, HandlerMap);

impl Tool {
    /// A tool whose schema is given as JSON.
    pub fn new<A: DeserializeOwned, F: Future<Output: IntoToolOutput> + Send + 'static>(
        name: &str,
        description: &str,
        schema: Value,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self {
        Self(ToolDefinition::new(name, description, schema), HandlerMap::new().on(name, handler))
    }
}

/// Handlers by name, for tools that the request defines.
#[derive(Clone, Default)]
#[must_use]
pub struct HandlerMap(Vec<(String, Handler)>);

impl HandlerMap {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler for `name`.
    pub fn on<A: DeserializeOwned, F: Future<Output: IntoToolOutput> + Send + 'static>(
        mut self,
        name: &str,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self {
        self.0.push((
            name.into(),
            Arc::new(move |call| {
                let work = serde_json::from_value(call.arguments).map(&handler);
                Box::pin(async { work?.await.into_tool_output() })
            }),
        ));
        self
    }
}

impl fmt::Debug for HandlerMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// A list of tools or a handler map.
#[derive(Clone, Debug, Default)]
pub struct ToolSet {
    definitions: Vec<ToolDefinition>,
    handlers: HandlerMap,
}

impl<I: IntoIterator<Item = Tool>> From<I> for ToolSet {
    fn from(tools: I) -> Self {
        let (definitions, handlers): (_, Vec<_>) =
            tools.into_iter().map(|tool| (tool.0, tool.1.0)).unzip();
        Self { definitions, handlers: HandlerMap(handlers.concat()) }
    }
}

impl From<HandlerMap> for ToolSet {
    fn from(handlers: HandlerMap) -> Self {
        Self { definitions: Vec::new(), handlers }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Dispatcher {
    pub(crate) tools: ToolSet,
    pub(crate) fallback: Option<Handler>,
}

impl Dispatcher {
    pub(crate) fn declare(&self, definitions: &mut Vec<ToolDefinition>) -> Result<()> {
        definitions.extend(self.tools.definitions.iter().cloned());
        let mut names = HashSet::new();
        match definitions.iter().find(|definition| !names.insert(definition.name())) {
            Some(twin) => Err(Error::invalid_tool(twin.name(), "it is defined twice")),
            None => Ok(()),
        }
    }

    pub(crate) async fn answer(&self, calls: &[ToolCall], stop: &Stop) -> Result<Vec<ToolResult>> {
        let handlers: Vec<_> = calls.iter().map(|call| self.find(call)).collect::<Result<_>>()?;
        let mut results = Vec::new();
        for (call, handler) in calls.iter().zip(handlers) {
            let output =
                catch_panic(async { handler(call.clone()).await }).await.map_err(|error| {
                    Error::new(ErrorKind::Handler {
                        tool: call.name.clone(),
                        call_id: call.id.clone(),
                    })
                    .caused_by(error)
                })?;
            results.push(ToolResult::new(&call.id, output));
            stop.check()?;
        }
        Ok(results)
    }

    fn find(&self, call: &ToolCall) -> Result<&Handler> {
        let handlers = &self.tools.handlers.0;
        let named =
            handlers.iter().find(|(name, _)| *name == call.name).map(|(_, handler)| handler);
        named.or(self.fallback.as_ref()).ok_or_else(|| {
            Error::new(ErrorKind::MissingToolHandler {
                tool: call.name.clone(),
                available: handlers.iter().map(|(name, _)| name.clone()).collect(),
            })
        })
    }
}
