//! Streamable HTTP, with one session for each process, and one request for each connection.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{process, thread};

use serde_json::Value;

use crate::{has_quirk, reply_to};

pub(crate) fn serve(port: &str) -> io::Result<()> {
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))?;
    println!("{}", listener.local_addr()?.port());
    for stream in listener.incoming() {
        thread::spawn(move || answer(&stream?));
    }
    Ok(())
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let headers: HashMap<_, _> = head.iter().filter_map(|line| line.split_once(": ")).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let session = process::id().to_string();
    let mut send = |status: &str, kind: &str, body: &str| {
        let head =
            format!("content-type: {kind}\r\nmcp-session-id: {session}\r\nconnection: close");
        stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())
    };

    if !head[0].contains("/mcp/") {
        return send("307 Moved\r\nlocation: /mcp/", "text/plain", "");
    }
    if has_quirk("api_key") && headers.get("x-api-key") != Some(&"open sesame") {
        return send("401 Unauthorized", "text/plain", "");
    }
    if headers.get("mcp-session-id").is_some_and(|given| *given != session) {
        return send("404 Not Found", "text/plain", "");
    }
    if !head[0].starts_with("POST") {
        return send("405 Not Allowed", "text/plain", "");
    }
    if request.get("id").is_none() {
        return send("202 Accepted", "text/plain", "");
    }
    if has_quirk("json") {
        return send("200 OK", "application/json", &reply_to(&request).unwrap_or_default());
    }
    // The event's id lets the client resume the stream.
    send("200 OK", "text/event-stream", "id: 1\ndata:\n\n")?;
    if let Some(reply) = reply_to(&request) {
        stream.write_all(format!("data: {reply}\n\n").as_bytes())?;
    }
    reader.read_to_end(&mut Vec::new()).map(drop)
}
