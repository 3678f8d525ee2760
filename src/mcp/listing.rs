//! Reads a server's list of tools, one tool at a time, so that an odd one costs no other.

use std::collections::HashSet;

use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde_json::{Value, json};

use super::request_failure::{Delivery, RequestFailure};
use super::session::Session;
use crate::tool::with_explicit_containers;

const MAX_PAGES: usize = 1000;

pub(super) struct ListedTool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) has_read_only_hint: bool,
    pub(super) has_idempotent_hint: bool,
}

/// Leaves out a tool with no name, and the second of two with one name.
pub(super) async fn list_tools(session: &Session) -> Result<Vec<ListedTool>, RequestFailure> {
    let mut tools = Vec::new();
    let mut names = HashSet::new();
    let mut cursors = HashSet::new();
    let mut cursor = None::<String>;
    for _ in 0..MAX_PAGES {
        // An empty cursor is a cursor. A server that means "the end" by it refuses it, or starts again.
        let may_be_the_end = cursor.as_ref().is_some_and(String::is_empty);
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = match session
            .request(session.peer.send_request(ClientRequest::ListToolsRequest(request)))
            .await
        {
            Err(failure) if may_be_the_end && failure.delivery == Delivery::Refused => {
                return Ok(tools);
            }
            page => json!(page?),
        };
        let count_before = tools.len();
        let Some(listed) = page.get("tools").and_then(Value::as_array) else {
            return Err(RequestFailure::new(
                Delivery::MayHaveRun,
                "its reply has no list of tools",
            ));
        };
        tools.extend(
            listed.iter().filter_map(read_tool).filter(|tool| names.insert(tool.name.clone())),
        );
        cursor = page.get("nextCursor").and_then(Value::as_str).map(Into::into);
        let has_new_cursor = cursor.clone().is_some_and(|cursor| cursors.insert(cursor));
        if !has_new_cursor || (may_be_the_end && tools.len() == count_before) {
            return Ok(tools);
        }
    }
    Err(RequestFailure::new(
        Delivery::MayHaveRun,
        format!("its list has more than {MAX_PAGES} pages"),
    ))
}

fn read_tool(tool: &Value) -> Option<ListedTool> {
    let mut schema =
        tool.get("inputSchema").and_then(Value::as_object).cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let has_hint = |hint| {
        tool.get("annotations").and_then(|hints| hints.get(hint)).is_some_and(|flag| flag == true)
    };
    Some(ListedTool {
        name: tool.get("name")?.as_str()?.into(),
        description: tool.get("description").and_then(Value::as_str).unwrap_or_default().into(),
        input_schema: with_explicit_containers(schema),
        has_read_only_hint: has_hint("readOnlyHint"),
        has_idempotent_hint: has_hint("idempotentHint"),
    })
}
