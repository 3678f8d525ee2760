//! Adds one piece of a streamed message to what came before it.

use serde_json::{Map, Value, json};

/// A message's texts come in pieces, except for these labels, which some servers repeat.
const LABELS: [&str; 5] = ["role", "id", "type", "channel", "format"];
/// In the objects inside a message, only these texts come in pieces.
const INNER_TEXTS: [&str; 5] = ["arguments", "text", "thinking", "summary", "transcript"];

pub(super) fn merge(whole: &mut Map<String, Value>, piece: Map<String, Value>, is_message: bool) {
    for (field, new) in piece {
        let comes_in_pieces = if is_message {
            !LABELS.contains(&field.as_str())
        } else {
            INNER_TEXTS.contains(&field.as_str())
        };
        let is_name = field == "name";
        match (whole.entry(field).or_insert(Value::Null), new) {
            (_, Value::Null) => {}
            (Value::String(_) | Value::Array(_), Value::String(new)) if new.is_empty() => {}
            // A name may come in pieces, or whole in every chunk.
            (Value::String(old), Value::String(new)) if is_name && new.starts_with(&*old) => {
                *old = new;
            }
            (Value::String(old), Value::String(new)) if comes_in_pieces || is_name => *old += &new,
            (Value::Object(old), Value::Object(new)) => merge(old, new, false),
            (Value::Array(old), Value::Array(new)) => extend(old, new),
            (Value::Array(old), Value::String(text)) => extend(old, vec![text_part(&text)]),
            (old, Value::Array(new)) => {
                let mut parts =
                    Vec::from_iter(old.as_str().filter(|text| !text.is_empty()).map(text_part));
                extend(&mut parts, new);
                *old = parts.into();
            }
            (old, new) => *old = new,
        }
    }
}

/// A part goes on with the one before it if both are text of the same type and index.
fn extend(parts: &mut Vec<Value>, more: Vec<Value>) {
    for part in more {
        match (parts.last_mut(), part) {
            (Some(Value::Object(last)), Value::Object(part))
                if ["type", "index"].iter().all(|label| last.get(*label) == part.get(*label))
                    && INNER_TEXTS.iter().any(|text| last.contains_key(*text)) =>
            {
                merge(last, part, false);
            }
            (_, part) => parts.push(part),
        }
    }
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
