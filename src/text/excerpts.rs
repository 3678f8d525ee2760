//! Shortens text that others wrote, for errors and logs.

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
