//! The two ways to give a run its tools.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::checked_handler::CheckedHandler;
use super::handler::bind_arguments;
use super::{Handler, Tool};
use crate::task::ToolDefinition;

/// Handlers by name, for tools that the request's `client_tools` define.
///
/// Arguments are validated against the request's definition of the same name. A resumed run has no
/// request, so there only the handler's argument type checks them.
///
/// ```
/// use aist_client::{HandlerMap, RunOptions, TaskRequest, ToolDefinition, text_input};
///
/// let request = TaskRequest::new(1, [text_input("What time is it?")])
///     .client_tools([ToolDefinition::new("get_time", "The current time.", None)]);
/// let options = RunOptions::new().tools(HandlerMap::new().on("get_time", |(): ()| async { "12:00" }));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct HandlerMap(ToolSet);

impl HandlerMap {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler for `name`. A name given twice is an error when a run starts.
    pub fn on<A, Shape>(mut self, name: impl Into<String>, handler: impl Handler<A, Shape>) -> Self
    where
        A: DeserializeOwned + Send + 'static,
    {
        let handler = CheckedHandler::new(bind_arguments(handler));
        Arc::make_mut(&mut self.0.0).push(Entry { name: name.into(), definition: None, handler });
        self
    }
}

/// What [`RunOptions::tools`](crate::RunOptions::tools) takes: any list of [`Tool`]s, or a
/// [`HandlerMap`]. Cheap to clone.
#[derive(Clone, Default)]
pub struct ToolSet(Arc<Vec<Entry>>);

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) definition: Option<ToolDefinition>,
    pub(super) handler: CheckedHandler,
}

impl ToolSet {
    pub(crate) fn append(&mut self, more: Self) {
        if self.0.is_empty() {
            *self = more;
        } else {
            Arc::make_mut(&mut self.0).extend(Arc::unwrap_or_clone(more.0));
        }
    }

    /// Whether any handler came without a definition, as those of a [`HandlerMap`] do.
    pub(crate) fn has_bare_handlers(&self) -> bool {
        self.entries().iter().any(|entry| entry.definition.is_none())
    }

    /// Those of the tools in a list; a handler map has none.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = ToolDefinition> {
        self.0.iter().filter_map(|entry| entry.definition.clone())
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.0
    }
}

impl<I: IntoIterator<Item = Tool>> From<I> for ToolSet {
    fn from(tools: I) -> Self {
        let entry = |tool: Tool| Entry {
            name: tool.definition.name().into(),
            definition: Some(tool.definition),
            handler: tool.handler,
        };
        Self(Arc::new(tools.into_iter().map(entry).collect()))
    }
}

impl From<HandlerMap> for ToolSet {
    fn from(handlers: HandlerMap) -> Self {
        handlers.0
    }
}

impl fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|entry| &entry.name)).finish()
    }
}
