//! Reads a model's answer as JSON. No I/O.

mod scan;
mod shape;
mod unknown_keys;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::text::{Unreadable, excerpt, read_lenient};
use scan::{Candidate, candidates};
use shape::struct_fields;
use unknown_keys::{Keys, check_keys};

/// What the model was asked for, in a typed run.
pub(crate) struct Asked<'a> {
    pub(crate) schema: &'a Value,
    /// Mends a value, and says what is wrong with it beyond what its type would find.
    pub(crate) check: &'a dyn Fn(&mut Value) -> Result<(), String>,
}

impl Task {
    /// Reads the answer: the one JSON value, outside the model's reasoning, that is a `T`.
    ///
    /// Prose and code fences around it are passed over, and trailing commas and comments in it are
    /// forgiven. [`Client::run_typed`](crate::Client::run_typed) also asks for such an answer.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::TaskFailed`] if the task failed or was canceled.
    /// - [`ErrorKind::InvalidAnswer`] if no value is a `T`, if two different ones are, or if the
    ///   JSON is cut off. A JSON Schema is not read as a struct, unless that has a field `properties`. The source
    ///   says which.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.checked_json(None)
    }

    /// As [`json`](Self::json), where only a value that is what was `asked` for is a `T`.
    pub(crate) fn checked_json<T: DeserializeOwned>(&self, asked: Option<&Asked<'_>>) -> Result<T> {
        if self.has_failed() {
            self.clone().error_for_status()?;
        }
        read_answer(&self.text(), asked)
            .map_err(|error| error.about_task(&self.uuid).with_report(self.report.clone()))
    }
}

/// Why a text has no answer.
#[derive(Debug, thiserror::Error)]
enum NoAnswer {
    #[error("it holds no JSON outside the model's reasoning")]
    NoJson,
    #[error("it holds two different values that both fit")]
    Ambiguous,
    #[error("it is a JSON Schema, and not a value that fits one")]
    Schema,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

pub(crate) fn read_answer<T: DeserializeOwned>(text: &str, asked: Option<&Asked<'_>>) -> Result<T> {
    find(text, asked).map_err(|cause| {
        Error::new(ErrorKind::InvalidAnswer { excerpt: excerpt(text) }).caused_by(cause)
    })
}

fn find<T: DeserializeOwned>(text: &str, asked: Option<&Asked<'_>>) -> Result<T, NoAnswer> {
    if let Ok(whole) = read_value(text, asked) {
        return Ok(whole);
    }
    let mut fitting = fitting::<T>(text, asked)?;
    if let Some(fenced) = fitting.iter().find(|candidate| candidate.is_fenced).copied() {
        fitting.retain(|other| other.is_fenced || !other.is_aside_to(fenced));
    }
    let (answer, rivals) = fitting.split_first().ok_or(NoAnswer::NoJson)?;
    let mut rivals = rivals.iter().filter(|rival| rival.text != answer.text).peekable();
    if rivals.peek().is_some() {
        let value: Value = read_lenient(answer.text)?;
        if rivals.any(|rival| read_lenient(rival.text).ok().as_ref() != Some(&value)) {
            return Err(NoAnswer::Ambiguous);
        }
    }
    read_value(answer.text, asked)
}

fn read_value<T: DeserializeOwned>(text: &str, asked: Option<&Asked<'_>>) -> Result<T, NoAnswer> {
    let Ok(mut json) = read_lenient::<Value>(text) else { return Ok(read_lenient(text)?) };
    if asked.is_some_and(|asked| *asked.schema == json) || is_schema_instead_of::<T>(&json) {
        return Err(NoAnswer::Schema);
    }
    let written = asked.map(|_| json.clone());
    let checked = asked.map_or(Ok(()), |asked| (asked.check)(&mut json));
    // The text has what a `Value` loses, such as a key that stands twice.
    let was_mended = written.is_some_and(|written| written != json);
    let plain = if was_mended { read_lenient(&json.to_string()) } else { read_lenient(text) };
    let value = match check_keys(&json) {
        Keys::Respelled(value) => value.map_err(Unreadable::Invalid)?,
        Keys::Unknown(fields) if plain.is_ok() => {
            let problem = format!("the object has none of the fields {}", fields.join(", "));
            return Err(Unreadable::Invalid(problem).into());
        }
        _ => plain?,
    };
    checked.map_err(Unreadable::Invalid)?;
    Ok(value)
}

/// Whether `json` is the schema of an object, and `T` is a struct that has no place for one. Serde would
/// take the schema's `title` or `description` for the answer's.
fn is_schema_instead_of<T: DeserializeOwned>(json: &Value) -> bool {
    json.get("type").is_some_and(|kind| kind == "object")
        && json.get("properties").is_some_and(Value::is_object)
        && struct_fields::<T>().is_some_and(|fields| !fields.contains(&"properties"))
}

/// The values in `text` that are a `T`. If none is, the error says why the longest is not.
fn fitting<'a, T: DeserializeOwned>(
    text: &'a str,
    asked: Option<&Asked<'_>>,
) -> Result<Vec<Candidate<'a>>, NoAnswer> {
    // Serde reads a struct from an array too, and would take a citation such as `[1]` for one.
    let skips_arrays = struct_fields::<T>().is_some();
    let mut fitting = Vec::new();
    let mut longest_misfit = None;
    let mut ends_cut_off = false;
    for candidate in candidates(text) {
        if candidate.is_cut_off {
            ends_cut_off = true;
        } else if candidate.is_fenced || !(skips_arrays && candidate.text.starts_with('[')) {
            match read_value::<T>(candidate.text, asked) {
                Ok(_) => {
                    fitting.push(candidate);
                    ends_cut_off = false;
                }
                Err(cause) => {
                    // Beside an echo of the schema, any other value is more likely meant as the answer.
                    let is_echo = matches!(cause, NoAnswer::Schema);
                    let length = if is_echo { 0 } else { candidate.text.len() };
                    longest_misfit.take_if(|(longest, _)| *longest < length);
                    longest_misfit.get_or_insert((length, cause));
                }
            }
        }
    }
    match longest_misfit {
        // What was cut off may have been the model's correction of what came before it.
        _ if ends_cut_off => Err(Unreadable::CutOff.into()),
        Some((_, cause)) if fitting.is_empty() => Err(cause),
        _ => Ok(fitting),
    }
}
