//! Finds a server's own words in an error body, whose shape is not documented.

use serde_json::Value;

/// `message`, `error` or `detail`, followed by any `errors: {field: [text]}`.
pub(super) fn explanation(body: &Value) -> Option<String> {
    let fields = body.get("errors").and_then(Value::as_object).into_iter().flatten();
    let parts: Vec<String> = headline(body)
        .into_iter()
        .chain(fields.map(|(field, problems)| format!("{field}: {}", plain(problems))))
        .collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn headline(body: &Value) -> Option<String> {
    ["message", "error", "detail"].into_iter().find_map(|name| match body.get(name)? {
        nested @ Value::Object(_) => headline(nested),
        words @ (Value::String(_) | Value::Array(_)) => {
            Some(plain(words)).filter(|text| !text.trim().is_empty())
        }
        _ => None,
    })
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
