//! The output. Subjects are named as in `docs/protocol.md`.

use std::fmt::Display;

use serde_json::Value;

pub(crate) fn finding(subject: &str, found: impl Display) {
    println!("\n{subject}\n    {found}");
}

pub(crate) fn not_tried() {
    for (subject, why) in [
        ("The status for too many active tasks", "it would take the slots of your other programs"),
        ("The type of `canceled`", "that route cancels the tasks of your other programs"),
        (
            "Whether replies are written by PHP",
            "no request can tell, but the shapes above show each `[]`",
        ),
        ("Idempotency keys", "no header for one is known"),
        ("The webhook's field and payload", "no field for one is known"),
        ("Whether 1 GB is 10⁹ or 2³⁰ bytes", "it would leave 1 GB in storage"),
        ("The largest body that `tool-results` takes", "the model would be billed for reading it"),
    ] {
        finding(subject, format!("not tried: {why}"));
    }
}

/// The names and types in `value`, without its content. A list is shown by its first entry.
pub(crate) fn shape(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(entries) => format!("[{}]", entries.first().map(shape).unwrap_or_default()),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{name:?}: {}", shape(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
    }
}

pub(crate) fn one_line(text: &str) -> String {
    text.chars().take(400).collect::<String>().replace(char::is_control, " ")
}
