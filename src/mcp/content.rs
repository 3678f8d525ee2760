//! Turns a tool's result into the text that the model reads. No I/O.

use std::collections::HashSet;

use serde_json::Value;

use crate::task::ToolOutput;
use crate::text::excerpt;

pub(super) fn as_output(mut result: Value) -> ToolOutput {
    let is_error = result.get("isError").is_some_and(|flag| flag == true);
    let structured =
        result.get_mut("structuredContent").map(Value::take).filter(|json| !json.is_null());
    let blocks = result.get("content").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let lines = match structured {
        Some(json) => beside_structured(json, blocks, is_error),
        None => blocks.iter().map(as_text).collect(),
    };
    if is_error {
        ToolOutput::error(lines.join("\n"))
    } else {
        ToolOutput::content(lines.join("\n"))
    }
}

/// The structured content, and then the blocks that do not repeat it. An error keeps all its text.
fn beside_structured(mut json: Value, blocks: &[Value], is_error: bool) -> Vec<String> {
    let repeatable: HashSet<_> =
        parts(&json).chain(parts(&json).flat_map(parts)).chain([&json]).collect();
    let is_repeat = |text: &str| {
        repeatable.contains(&Value::from(text))
            || text.parse().is_ok_and(|value: Value| repeatable.contains(&value))
    };
    let others =
        blocks.iter().filter(|block| is_error || !text_at(block, "/text").is_some_and(is_repeat));
    let others: Vec<_> = others.map(as_text).collect();
    replace_binary(&mut json, blocks);
    // This is how FastMCP wraps the string that a tool returns.
    let wrapped = text_at(&json, "/result").filter(|_| parts(&json).count() == 1);
    [wrapped.map_or_else(|| json.to_string(), Into::into)].into_iter().chain(others).collect()
}

fn parts(json: &Value) -> impl Iterator<Item = &Value> {
    let fields = json.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(json.as_array().into_iter().flatten())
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
        about.map(|text| text.split_once(";base64,").map_or(text, |(kind, _)| kind).to_owned());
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
