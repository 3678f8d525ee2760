//! The values that a string spells, with nothing lost or guessed.

use serde_json::{Number, Value};

use crate::text::{SharedLimit, has_rounded_integer, keeps_its_digits, read_lenient};

/// What `text` spells: nothing, one value, or a whole number both as written and as an integer.
pub(super) fn readings(text: &str, limit: &SharedLimit) -> Vec<Value> {
    let text = text.trim();
    if text.starts_with(['{', '[']) {
        let is_readable = limit.admit(text).is_ok() && !has_rounded_integer(text);
        if is_readable { Vec::from_iter(read_lenient(text).ok()) } else { Vec::new() }
    } else if let Some(flag) = [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, flag)| text.eq_ignore_ascii_case(word).then_some(flag))
    {
        vec![flag.into()]
    } else if text == "null" {
        vec![Value::Null]
    } else {
        numbers(text)
    }
}

/// Those of the [`readings`] that are numbers.
pub(super) fn numbers(text: &str) -> Vec<Value> {
    let text = text.trim();
    let text = text.strip_prefix('+').filter(|rest| !rest.starts_with('-')).unwrap_or(text);
    let Ok(number) = text.parse::<Number>() else {
        return Vec::new();
    };
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return vec![number.into()];
    };
    if !keeps_its_digits(text, float) {
        return Vec::new();
    }
    // A whole float is shown with no fraction, and any other fails to parse.
    let integer = float.to_string().parse::<i64>().ok();
    [Some(number.into()), integer.map(Value::from)].into_iter().flatten().collect()
}

/// Whether `value` is `""`, `[]` or `{}`.
pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// The names in a schema's `type` that cover `value`.
pub(super) fn type_names(value: &Value) -> &'static [&'static str] {
    match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_f64() => &["number"],
        Value::Number(_) => &["integer", "number"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    }
}
