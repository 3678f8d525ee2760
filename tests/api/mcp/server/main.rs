//! A small MCP server for the tests, with one tool on each page of its list.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, from_value, json};

const TOOLS: [&str; 8] = ["give", "odd_schema", "hang", "list_state", "die", "a.b", "a_b", "поиск"];

#[derive(Default)]
struct Server {
    cancels: AtomicU32,
}

impl ServerHandler for Server {
    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let index = page.and_then(|page| page.cursor).map_or(0, |cursor| cursor.parse().unwrap());
        let schema = match TOOLS[index] {
            "odd_schema" => json!({ "type": "object", "properties": { "n": { "type": "whole" } } }),
            _ => json!({ "type": "object", "properties": { "n": { "type": "integer" } } }),
        };
        let tool = json!({ "name": TOOLS[index], "inputSchema": schema, "annotations": { "readOnlyHint": true } });
        let next = (index + 1 < TOOLS.len()).then(|| (index + 1).to_string());
        Ok(from_value(json!({ "tools": [tool], "nextCursor": next })).unwrap())
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let result = match &*call.name {
            "give" => arguments,
            "odd_schema" => return Err(ErrorData::invalid_params("n must be whole", None)),
            "hang" => {
                context.ct.cancelled().await;
                self.cancels.fetch_add(1, Relaxed);
                json!({ "content": [] })
            }
            "list_state" => json!({ "content": [], "structuredContent": {
                "pid": std::process::id(),
                "cancels": self.cancels.load(Relaxed),
                "token": std::env::var("AIST_TOKEN").ok(),
            } }),
            "die" => {
                eprintln!("out of cheese");
                std::process::exit(3)
            }
            name => {
                json!({ "content": [{ "type": "text", "text": format!("{name} {arguments}") }] })
            }
        };
        Ok(CallToolResponse::Complete(from_value(result).unwrap()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    Server::default().serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
