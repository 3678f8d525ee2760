//! Mends what no schema is needed for: the name of a tool, and the syntax of its arguments. No I/O.

use std::borrow::Cow;

use serde_json::Value;

use crate::text::{has_rounded_integer, is_spelled_alike, read_lenient};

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
        let is_near = |name: &&str| is_spelled_alike(called, name) || is_spelled_alike(bare, name);
        exactly(bare).or_else(|| {
            let mut near = known.clone().filter(is_near);
            let first = near.next().filter(|name| !is_spelled_alike(name, ""))?;
            near.all(|other| other == first).then_some(first)
        })
    })
}

/// Without a namespace, a leaked control token, `()`, or a counter such as `:0`.
pub(super) fn undecorated(name: &str) -> &str {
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
