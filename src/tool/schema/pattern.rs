//! Rewrites regular expressions that only JavaScript accepts. It takes a stray `{` or an unknown
//! escape as plain text, where other engines refuse the pattern.

use std::mem;

use serde_json::{Value, json};

use super::keywords::edit_each;

/// The letters that mean something after a backslash. Any other stands for itself.
const ESCAPE_LETTERS: &str = "bBcdDfknpPrsStuvwWx";
const CLASS_ESCAPES: [&str; 6] = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"];

/// A pattern that the validator takes as it is stays as it is.
pub(super) fn respell_refused_patterns(schema: &mut Value) {
    let mended = |pattern: String| {
        if super::build(&json!({ "pattern": pattern })).is_ok() {
            pattern
        } else {
            respell(&pattern)
        }
    };
    edit_each(schema, |keywords| {
        if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
            *pattern = mended(mem::take(pattern));
        }
        if let Some(Value::Object(keyed)) = keywords.get_mut("patternProperties") {
            *keyed = mem::take(keyed).into_iter().map(|(key, of)| (mended(key), of)).collect();
        }
    });
}

fn respell(pattern: &str) -> String {
    let mut output = String::new();
    let mut rest = pattern;
    let mut is_in_class = false;
    loop {
        let borders_a_class =
            |after: &str| CLASS_ESCAPES.iter().any(|e| output.ends_with(e) || after.starts_with(e));
        let mut chars = rest.chars();
        let Some(first) = chars.next() else { return output };
        let mut after = chars.as_str();
        let piece = match (first, is_in_class) {
            ('\\', _) => {
                let escaped = chars.next();
                after = chars.as_str();
                escape(escaped, is_in_class)
            }
            ('[', false) if after.starts_with("^]") || after.starts_with(']') => {
                let (negation, tail) = after.split_once(']').unwrap_or_default();
                after = tail;
                if negation.is_empty() { r"[^\s\S]" } else { r"[\s\S]" }.into()
            }
            ('[', false) | (']', true) => {
                is_in_class = !is_in_class;
                first.into()
            }
            ('-', true) if borders_a_class(after) => r"\-".into(),
            ('[' | '&' | '~', true) => format!(r"\{first}"),
            ('{', false) if !takes_braces(&output, after) => r"\{".into(),
            _ => first.into(),
        };
        output += &piece;
        rest = after;
    }
}

fn escape(escaped: Option<char>, is_in_class: bool) -> String {
    match escaped {
        None => r"\".into(),
        Some('0') => r"\x00".into(),
        Some('b') if is_in_class => r"\x08".into(),
        Some(c) if c.is_ascii_digit() || ESCAPE_LETTERS.contains(c) => format!(r"\{c}"),
        Some(c) => format!(r"\x{{{:x}}}", u32::from(c)),
    }
}

/// Whether a `{` between these opens a count, such as `{2,5}`, or an escape's argument.
fn takes_braces(before: &str, after: &str) -> bool {
    let is_count = after.starts_with(|c: char| c.is_ascii_digit())
        && after.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}');
    is_count || [r"\p", r"\P", r"\u"].iter().any(|escape| before.ends_with(escape))
}
