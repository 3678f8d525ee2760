//! Text that others wrote: reading it as JSON, comparing its names, and quoting it. No I/O.

mod json;
mod json_tokens;
mod value_limit;

pub(crate) use json::{
    Unreadable, canonical, field_at_fault, has_float, may_have_rounded_integer, read_lenient,
    read_lossy,
};
pub(crate) use json_tokens::{exact_integer, has_rounded_integer, keeps_its_digits};
pub(crate) use value_limit::{SharedLimit, ValueLimit};
#[cfg(feature = "chat")]
pub(crate) use value_limit::{size_of_object, size_of_text};

/// The longest start of `text` that fits in `max_bytes` and ends between characters.
pub(crate) fn prefix(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// `text` as one short line that is safe to put in a log.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_BYTES: usize = 400;
    let text = text.trim();
    let kept = prefix(text, MAX_BYTES);
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    kept.replace(char::is_control, " ") + ellipsis
}

/// `text` without the white space and the pair of quotes that an env file leaves around a value.
pub(crate) fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(text, str::trim)
}

/// A bundle of certificates without the marks that an editor puts before each file. A PEM parser would pass
/// over the certificate after each.
pub(crate) fn without_byte_order_marks(pem: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(pem).replace('\u{feff}', "\n").into()
}

/// What is left of a name when letter case and separators do not count.
pub(crate) fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !is_separator(*c)).flat_map(char::to_lowercase)
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "_-.:/`\"'".contains(c)
}

/// `dry_run` and `dryRun` have several words, and `_id` and `URL` have one.
pub(crate) fn has_several_words(name: &str) -> bool {
    let mut pairs = name.chars().zip(name.chars().skip(1));
    name.trim_matches(is_separator).contains(is_separator)
        || pairs.any(|(one, next)| one.is_lowercase() && next.is_uppercase())
}

/// Whether two names differ only in letter case and separators.
pub(crate) fn is_spelled_alike(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// The one of `names` that `key` spells, if there is exactly one.
pub(crate) fn name_spelled<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut alike = names.filter(|name| is_spelled_alike(key, name));
    let first = alike.next()?;
    alike.all(|other| other == first).then_some(first)
}

#[cfg(any(feature = "chat", feature = "mcp"))]
pub(crate) const MAX_TOOL_NAME_CHARS: usize = 64;

/// `name` in the characters and the length that the strictest model providers take.
#[cfg(any(feature = "chat", feature = "mcp"))]
pub(crate) fn plain_tool_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(MAX_TOOL_NAME_CHARS).map(plain).collect()
}
