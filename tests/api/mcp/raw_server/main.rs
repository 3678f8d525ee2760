//! An MCP server without an SDK, so that it can break the protocol. With a port as its argument it
//! serves HTTP, and otherwise its standard input.
//!
//! Each call of its tool `act` adds a line to the file `EFFECTS`, and then does what its argument
//! `then` says. `QUIRK` changes the server as a whole.

mod http;

use std::io::{self, Write};
use std::{env, fs, process};

use serde_json::{Value, json};

fn main() -> io::Result<()> {
    if let Some(port) = env::args().nth(1) {
        return http::serve(&port);
    }
    if has_quirk("banner") {
        io::stdout().write_all(b"Welcome!\n{\"level\":30,\"msg\":\"ready\"}\n\xff\xfe\n")?;
    }
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if request["params"]["arguments"]["then"] == "flood" {
            flood_with_pings();
        }
        if let Some(reply) = reply_to(&request) {
            println!("{reply}");
        }
    }
    Ok(())
}

fn has_quirk(quirk: &str) -> bool {
    env::var("QUIRK").is_ok_and(|given| given == quirk)
}

/// Never reads the replies, and ends after 400,000 pings.
fn flood_with_pings() {
    for id in 0..400_000 {
        println!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
    }
    note_effect();
    loop {
        std::thread::park();
    }
}

fn note_effect() {
    let file = fs::File::options().create(true).append(true).open(env::var("EFFECTS").unwrap());
    file.unwrap().write_all(format!("{}\n", process::id()).as_bytes()).unwrap();
}

fn reply_to(request: &Value) -> Option<String> {
    let id = request.get("id")?;
    let is_modern = has_quirk("modern");
    let mut result = match request["method"].as_str()? {
        "initialize" if !is_modern => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "raw", "version": "1" },
        }),
        "server/discover" if is_modern => json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": { "tools": {} },
            "ttlMs": 0,
            "cacheScope": "private",
        }),
        "tools/list" => json!({ "tools": tools() }),
        "tools/call" => {
            note_effect();
            let text = match request["params"]["arguments"]["then"].as_str().unwrap_or_default() {
                "" => "done".into(),
                "overflow" => "x".repeat(17 << 20),
                "die" => process::exit(3),
                "hang" => return None,
                reply => return Some(reply.replace("$ID", &id.to_string())),
            };
            json!({ "content": [{ "type": "text", "text": text }] })
        }
        _ => {
            let error = json!({ "code": -32601, "message": "no such method" });
            return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string());
        }
    };
    if is_modern {
        assert_eq!(
            request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"],
            "2026-07-28"
        );
        result["resultType"] = "complete".into();
    }
    // With the id last, as some SDKs write it.
    Some(format!(r#"{{"result":{result},"jsonrpc":"2.0","id":{id}}}"#))
}

fn tools() -> Value {
    let act = json!({ "name": "act", "inputSchema": { "type": "object" } });
    if !has_quirk("odd_tools") {
        return json!([act]);
    }
    let nested = json!({ "options": { "type": "object" }, "tags": { "type": "array" } });
    json!([
        { "name": "bare" },
        { "description": "Has no name." },
        7,
        { "name": "nulls", "description": null, "inputSchema": null, "annotations": "none" },
        { "name": "nested", "inputSchema": { "type": "object", "properties": nested } },
        act,
        act,
    ])
}
