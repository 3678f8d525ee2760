//! Reads and edits a schema's keywords.

use percent_encoding::percent_decode_str;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

pub(super) type Keywords = Map<String, Value>;

/// Edits the keywords of `schema`, and then those of each of its subschemas.
pub(super) fn edit_each(schema: &mut Value, mut edit: impl FnMut(&mut Keywords)) {
    let mut transform = RecursiveTransform(|schema: &mut Schema| {
        if let Some(keywords) = schema.as_object_mut() {
            edit(keywords);
        }
    });
    if let Ok(schema) = schema.try_into() {
        transform.transform(schema);
    }
}

/// Adds a line to the description.
pub(super) fn describe(keywords: &mut Keywords, line: &str) {
    match keywords.get_mut("description") {
        Some(Value::String(text)) => *text = format!("{text}\n{line}"),
        _ => {
            keywords.insert("description".into(), line.into());
        }
    }
}

pub(super) fn take_list(keywords: &mut Keywords, keyword: &str) -> Vec<Value> {
    match keywords.remove(keyword) {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    }
}

/// Gives an object its `properties` and an array its `items`, without which some providers refuse
/// the schema. It allows the same values as before.
pub(super) fn make_container_explicit(keywords: &mut Keywords) {
    for (container, keyword) in [("object", "properties"), ("array", "items")] {
        let is_listed =
            |types: &Value| types.as_array().is_some_and(|types| types.contains(&container.into()));
        if keywords.get("type").is_some_and(|types| types == container || is_listed(types)) {
            keywords.entry(keyword).or_insert_with(|| json!({}));
        }
    }
}

/// The part of `root` that a `$ref` names. A reference is a URI, so it may be percent-encoded.
pub(super) fn referenced<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let pointer = reference.as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(pointer).decode_utf8().ok()?)
}
