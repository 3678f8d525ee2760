//! Mends a call that has exactly one reading, and refuses any other with the cause. No I/O.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::schema::Schema;
use crate::task::ToolCall;
use crate::text::{has_rounded_integer, letters, read_lenient};

/// What models put before a tool's name.
const NAMESPACES: [&str; 5] = ["functions", "function", "tools", "tool", "default_api"];

/// The name in `known` that the model meant by `called`, if exactly one fits.
pub(crate) fn resolve_name<'a>(
    called: &str,
    known: &(impl Iterator<Item = &'a str> + Clone),
) -> Option<&'a str> {
    let exactly = |name: &str| known.clone().find(|known| *known == name);
    exactly(called).or_else(|| {
        let bare = undecorated(called);
        exactly(bare).or_else(|| {
            let spellings = [letters(called), letters(bare)];
            let mut near = known.clone().filter(|name| spellings.contains(&letters(name)));
            let first = near.next().filter(|name| !letters(name).is_empty())?;
            near.all(|other| other == first).then_some(first)
        })
    })
}

/// Without a namespace, a leaked control token, `()`, or a counter such as `:0`.
fn undecorated(name: &str) -> &str {
    let name = name.split("<|").next().unwrap_or_default().trim().trim_end_matches("()");
    let name = match name.rsplit_once(':') {
        Some((stem, counter)) if counter.parse::<u32>().is_ok() => stem,
        _ => name,
    };
    match name.split_once(['.', ':', '/']) {
        Some((namespace, stem)) if NAMESPACES.contains(&namespace) => stem,
        _ => name,
    }
}

/// A call as its guards, its handler and the report see it.
pub(super) struct Reading {
    /// Under its tool's own name, with its arguments mended where they could be.
    pub(super) call: Arc<ToolCall>,
    /// What is wrong with the arguments.
    pub(super) problem: Option<String>,
}

impl Reading {
    pub(super) fn of(call: &Arc<ToolCall>, name: &str, schema: Option<&Schema>) -> Self {
        let mended = as_object(&call.arguments).and_then(|arguments| match schema {
            Some(schema) => schema.mend(arguments),
            None => Ok(arguments),
        });
        let (arguments, problem) = match mended {
            Ok(arguments) => (arguments, None),
            Err(problem) => (Cow::Borrowed(&call.arguments), Some(problem)),
        };
        let call = match arguments {
            Cow::Borrowed(_) if call.name == name => Arc::clone(call),
            arguments => Arc::new(call.mended(name, arguments.into_owned())),
        };
        Self { call, problem }
    }

    /// The call, if its arguments are valid.
    pub(super) fn valid_call(&self) -> Result<&ToolCall, String> {
        self.problem.clone().map_or(Ok(&self.call), Err)
    }
}

/// Returns the arguments as an object. Those that were not strict JSON arrive here as a string.
pub(crate) fn as_object(arguments: &Value) -> Result<Cow<'_, Value>, String> {
    const RULE: &str = "they must be one complete JSON object";
    let value = match arguments {
        Value::String(text) if has_rounded_integer(text) => {
            return Err("an integer in them does not fit 64 bits, and would be rounded; write it as a string".into());
        }
        Value::String(text) => {
            Cow::Owned(read_lenient(unfenced(text)).map_err(|cause| format!("{RULE}: {cause}"))?)
        }
        other => Cow::Borrowed(other),
    };
    if value.is_object() { Ok(value) } else { Err(RULE.into()) }
}

fn unfenced(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches(char::is_alphabetic))
}
