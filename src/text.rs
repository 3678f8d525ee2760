//! Bounds on text that others wrote.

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
    if kept.contains(char::is_control) {
        kept.replace(char::is_control, " ") + ellipsis
    } else {
        [kept, ellipsis].concat()
    }
}

/// What is left of a name when letter case and separators do not count.
pub(crate) fn letters(name: &str) -> String {
    let is_separator = |c: &char| c.is_whitespace() || "_-.:/`\"'".contains(*c);
    name.chars().filter(|c| !is_separator(c)).flat_map(char::to_lowercase).collect()
}

#[cfg(any(feature = "chat", feature = "mcp"))]
pub(crate) const MAX_TOOL_NAME_CHARS: usize = 64;

/// `name` in the characters and the length that the strictest model providers take.
#[cfg(any(feature = "chat", feature = "mcp"))]
pub(crate) fn plain_tool_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(MAX_TOOL_NAME_CHARS).map(plain).collect()
}
