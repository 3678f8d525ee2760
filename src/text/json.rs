//! Reads JSON that a model or a server wrote.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value};
use serde_json_lenient::Deserializer;
use serde_json_lenient::de::SliceRead;

use super::excerpt;
use super::json_tokens::tidied;
use super::value_limit::{TooManyValues, ValueLimit};

/// Why a text could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("the JSON is cut off")]
    CutOff,
    #[error(transparent)]
    TooManyValues(#[from] TooManyValues),
    #[error("{0}")]
    Invalid(String),
}

/// A parser for JSON from a server. Half a character, as where a text was cut inside an emoji, becomes
/// U+FFFD.
fn lossy_parser(text: &str) -> Deserializer<SliceRead<'_>> {
    let mut parser =
        Deserializer::from_slice_with_options(text.as_bytes(), true, false, false, false, false);
    parser.set_allow_comments(false);
    parser.set_ignore_trailing_commas(false);
    parser
}

/// Reads one whole value that a server has sent.
pub(crate) fn read_lossy<T: DeserializeOwned>(text: &str) -> serde_json_lenient::Result<T> {
    // The strict parser reads strings in half the time.
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    let mut parser = lossy_parser(text);
    let value = T::deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

/// The field at which [`read_lossy`] fails, such as `calls[0].id`, or `.` for the whole text.
pub(crate) fn field_at_fault<T: DeserializeOwned>(text: &str) -> String {
    let Err(error) = serde_path_to_error::deserialize::<_, T>(&mut lossy_parser(text)) else {
        return ".".into();
    };
    // For a field that is missing, the path ends at the object that lacks it.
    let path = error.path().to_string();
    let problem = error.inner().to_string();
    match problem.strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
        Some((field, _)) if path == "." => field.into(),
        Some((field, _)) => format!("{path}.{field}"),
        None => path,
    }
}

/// Reads one whole value that a model has written. It forgives trailing commas, comments, raw line
/// breaks in strings, and `30.0` for an integer.
pub(crate) fn read_lenient<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    ValueLimit::USUAL.check_text(text.as_bytes())?;
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    // The lenient parser takes no float for an integer, and no trailing comma in a value that it skips.
    parse_lenient(text).or_else(|error| match tidied(text) {
        tidy if tidy == text => Err(error),
        tidy => parse_lenient(&tidy),
    })
}

fn parse_lenient<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    // `\v` and `\x` stay errors: in a Windows path or a pattern they would have a second reading.
    let mut parser =
        Deserializer::from_slice_with_options(text.as_bytes(), true, true, true, false, false);
    let value =
        serde_path_to_error::deserialize(&mut parser).map_err(|error| match error.inner() {
            cause if cause.is_eof() => Unreadable::CutOff,
            cause if cause.is_syntax() => Unreadable::Invalid(cause.to_string()),
            _ => Unreadable::Invalid(excerpt(&error.to_string())),
        })?;
    parser.end().map_err(|error| Unreadable::Invalid(error.to_string()))?;
    Ok(value)
}

/// `value` as text in which equal numbers are written alike, such as `10` and `10.0`. Its objects must be
/// sorted, which they are unless another crate has turned on the feature `preserve_order`.
pub(crate) fn canonical(value: &Value) -> String {
    struct NumbersByValue;

    impl Formatter for NumbersByValue {
        fn write_f64<W: Write + ?Sized>(&mut self, text: &mut W, float: f64) -> io::Result<()> {
            // Adding zero takes the sign off `-0.0`, and no integer of JSON has more than 20 digits.
            let is_integer = float.fract() == 0.0 && float.abs() < 1e20;
            if is_integer { write!(text, "{}", float + 0.0) } else { write!(text, "{float:e}") }
        }
    }

    let mut text = Vec::new();
    let _ = value.serialize(&mut Serializer::with_formatter(&mut text, NumbersByValue));
    String::from_utf8(text).unwrap_or_default()
}

/// Whether `value` holds a float, at any depth, that passes `test`.
pub(crate) fn has_float(value: &Value, test: fn(f64) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_float(item, test)),
        Value::Object(fields) => fields.values().any(|field| has_float(field, test)),
        _ => value.is_f64() && value.as_f64().is_some_and(test),
    }
}

/// Whether `value` holds a float so large that it may have been written as an integer, and rounded.
pub(crate) fn may_have_rounded_integer(value: &Value) -> bool {
    has_float(value, |float| float.abs() > 9e18)
}
