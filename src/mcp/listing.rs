//! Reads a server's list of tools, one tool at a time, so that an odd one costs no other.

use std::collections::HashSet;

use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde_json::{Value, json};

use super::failure::{Delivery, Failure};
use super::session::Session;
use crate::tool::with_explicit_containers;

const MAX_PAGES: usize = 1000;

pub(super) struct ListedTool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) input_schema: Value,
    /// Whether the server calls it read-only or idempotent.
    pub(super) may_repeat: bool,
}

/// Leaves out a tool with no name, and the second of two with one name.
pub(super) async fn list_tools(session: &Session) -> Result<Vec<ListedTool>, Failure> {
    let (mut tools, mut names, mut cursor) = (Vec::new(), HashSet::new(), None);
    for _ in 0..MAX_PAGES {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = json!(
            session
                .request(session.peer.send_request(ClientRequest::ListToolsRequest(request)))
                .await?
        );
        let Some(listed) = page.get("tools").and_then(Value::as_array) else {
            return Err(Failure::new(Delivery::MayHaveRun, "its reply has no list of tools"));
        };
        tools.extend(
            listed.iter().filter_map(read_tool).filter(|tool| names.insert(tool.name.clone())),
        );
        cursor = page
            .get("nextCursor")
            .and_then(Value::as_str)
            .filter(|next| !next.is_empty())
            .map(Into::into);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(Failure::new(Delivery::MayHaveRun, format!("its list has more than {MAX_PAGES} pages")))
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
        may_repeat: has_hint("readOnlyHint") || has_hint("idempotentHint"),
    })
}
