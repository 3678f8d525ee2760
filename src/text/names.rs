//! Names as models write them, and as providers accept them.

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
