//! Text that a model or a server wrote: reading it as JSON, comparing its names, and quoting it. No I/O.

mod excerpts;
mod json;
mod json_tokens;
mod names;

pub(crate) use excerpts::{excerpt, prefix, unquoted};
pub(crate) use json::{
    Unreadable, check_value_count, field_at_fault, has_float, may_have_rounded_integer,
    read_lenient, read_lossy,
};
pub(crate) use json_tokens::{exact_integer, has_rounded_integer, keeps_its_digits};
#[cfg(feature = "mcp")]
pub(crate) use names::MAX_TOOL_NAME_CHARS;
pub(crate) use names::letters;
#[cfg(any(feature = "chat", feature = "mcp"))]
pub(crate) use names::plain_tool_name;
