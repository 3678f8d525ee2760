//! Turns a tool's result into the text that the model reads. No I/O.

use serde_json::Value;

use crate::task::ToolOutput;
use crate::text::excerpt;

pub(super) fn as_output(mut result: Value) -> ToolOutput {
    let is_error = result.get("isError").is_some_and(|flag| flag == true);
    let structured =
        result.get_mut("structuredContent").map(Value::take).filter(|json| !json.is_null());
    let blocks = result.get("content").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let lines: Vec<String> = match structured {
        Some(mut json) => {
            replace_binary(&mut json, blocks);
            // By the protocol, text beside structured content repeats it. An error's text says more.
            let others =
                blocks.iter().filter(|block| is_error || text_at(block, "/type") != Some("text"));
            [json.to_string()].into_iter().chain(others.map(as_text)).collect()
        }
        None => blocks.iter().map(as_text).collect(),
    };
    if is_error {
        ToolOutput::error(lines.join("\n"))
    } else {
        ToolOutput::content(lines.join("\n"))
    }
}

fn as_text(block: &Value) -> String {
    if let Some(text) = text_at(block, "/text").or(text_at(block, "/resource/text")) {
        return text.into();
    }
    let about = ["/mimeType", "/resource/mimeType", "/uri", "/resource/uri"]
        .into_iter()
        .filter_map(|field| text_at(block, field));
    // A data URL is binary content too.
    let about =
        about.map(|text| excerpt(text.split_once(";base64,").map_or(text, |(kind, _)| kind)));
    let size = base64_in(block)
        .map(|data| format!("{} bytes, not shown", data.trim_end_matches('=').len() * 3 / 4));
    let kind = excerpt(text_at(block, "/type").unwrap_or("content"));
    format!("[{kind}: {}]", about.chain(size).collect::<Vec<_>>().join(", "))
}

/// Servers repeat their images in the structured content, as blocks or as bare strings.
fn replace_binary(json: &mut Value, blocks: &[Value]) {
    let is_block = base64_in(json).is_some()
        && matches!(text_at(json, "/type"), Some("image" | "audio" | "resource" | "blob"));
    let repeated = || {
        blocks.iter().find(|block| {
            json.as_str().is_some_and(|text| !text.is_empty() && base64_in(block) == Some(text))
        })
    };
    if let Some(note) = is_block.then_some(&*json).or_else(repeated).map(as_text) {
        *json = note.into();
    }
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_binary(item, blocks)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| replace_binary(field, blocks));
        }
        _ => {}
    }
}

fn base64_in(block: &Value) -> Option<&str> {
    text_at(block, "/data").or(text_at(block, "/resource/blob"))
}

fn text_at<'a>(block: &'a Value, pointer: &str) -> Option<&'a str> {
    block.pointer(pointer)?.as_str()
}
