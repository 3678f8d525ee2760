//! A server's error leaves its call in doubt, unless its code says that the request was not taken.

use aist_client::testing::Script;
use serde_json::json;

use super::raw::{RawServer, TRANSPORTS};
use crate::support::*;

#[tokio::test]
async fn only_a_call_that_was_refused_or_answered_runs_again() {
    let error = |code: i32, words: &str| {
        format!(r#""error":{{"code":{code},"message":"{words}: no luck"}}"#)
    };
    let answer = r#""result":{"isError":true,"content":[{"type":"text","text":"no luck"}]}"#;
    let failed = [-32603, -32001, 7].map(|code| (error(code, "Error"), true));
    // The TypeScript SDK says these after the tool has run.
    let malformed = [
        "MCP error -32602: Invalid tools/call result",
        "Output validation error: Invalid structured content for tool act",
        "Tool act has an output schema but no structured content was provided",
    ];
    let in_doubt = [failed, malformed.map(|words| (error(-32602, words), true))].concat();
    let not_taken = [-32700, -32600, -32601, -32602, -32020, -32022];
    let not_taken = not_taken.map(|code| (error(code, "Invalid arguments"), false));
    for transport in TRANSPORTS {
        let mut server = RawServer::new("");
        let options = options().tools([server.tool(transport).await]);
        for (reply, is_in_doubt) in
            in_doubt.iter().chain(&not_taken).chain([&(answer.into(), false)])
        {
            let arguments = json!({ "then": format!(r#"{{"jsonrpc":"2.0","id":$ID,{reply}}}"#) });
            let script = Script::new().call("act", arguments.clone()).call("act", arguments);
            let (service, client) = fake(script).await;
            let before = server.effects().len();
            let task = client.run_task(request(), options.clone()).await.unwrap();

            let counts = (server.effects().len() - before, task.report().calls_in_doubt().count());
            assert_eq!(counts, if *is_in_doubt { (1, 1) } else { (2, 0) }, "{reply}");
            assert_mentions(service.tasks()[0].outputs()[0].text(), &["no luck"]);
        }
    }
}
