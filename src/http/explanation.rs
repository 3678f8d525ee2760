//! Finds a server's own words in an error body, whose shape is not documented.

use serde_json::Value;

/// The innermost `message`, `error` or `detail`, followed by any `errors: {field: [text]}`.
pub(super) fn explanation(body: &Value) -> Option<String> {
    let fields = body.get("errors").and_then(Value::as_object).into_iter().flatten();
    let parts: Vec<String> = headline(body)
        .into_iter()
        .chain(fields.map(|(field, problems)| format!("{field}: {}", plain(problems))))
        .collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// Whether `body` reports a failure that waiting will not end, such as a spent quota, under a
/// status that is otherwise retried.
pub(super) fn is_permanent(body: &str) -> bool {
    let body = body.to_lowercase().replace('_', " ");
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    mentions(&["insufficient quota", "billing hard limit", "insufficient balance"])
        || (mentions(&["context size", "context length", "context window"])
            && mentions(&["exceed", "maximum", "too long"]))
}

/// Whether an error that came with the status 200 names a status or a type that is retried.
pub(super) fn names_transient_error(body: &Value) -> bool {
    let error =
        ["/choices/0/error", "/error", ""].into_iter().find_map(|place| body.pointer(place));
    let labels =
        ["code", "status", "type"].into_iter().filter_map(|field| error?.get(field)).map(plain);
    match labels.clone().find_map(|label| label.parse::<u16>().ok()) {
        Some(status) => matches!(status, 408 | 429 | 500..=599),
        None => labels.clone().any(|label| {
            ["server_error", "overloaded", "rate_limit", "unavailable"]
                .iter()
                .any(|kind| label.to_lowercase().contains(kind))
        }),
    }
}

fn headline(body: &Value) -> Option<String> {
    if let Value::Array(entries) = body {
        return entries.iter().find_map(headline);
    }
    // A gateway puts its upstream's error in `metadata.raw`, and a failed choice has its own.
    let places = ["/metadata/raw", "/choices/0/error", "/message", "/error", "/detail"];
    places.into_iter().find_map(|place| match body.pointer(place)? {
        nested @ Value::Object(_) => headline(nested),
        list @ Value::Array(_) => headline(list).or_else(|| words(list)),
        Value::String(text) => {
            let quoted_body = serde_json::from_str(text).ok();
            quoted_body.as_ref().and_then(headline).or_else(|| words(&text.as_str().into()))
        }
        _ => None,
    })
}

fn words(value: &Value) -> Option<String> {
    Some(plain(value)).filter(|text| !text.trim().is_empty())
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
