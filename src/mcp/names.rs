//! Maps tools' names to ones that every model provider takes. No I/O.

use crate::text::{MAX_TOOL_NAME_CHARS, plain_tool_name, prefix};

/// A name that needs no change keeps its place. One whose plain form is not its own alone gets a
/// mark made from the whole name, which is the same in every process.
pub(super) fn for_the_wire(names: &[String]) -> Vec<String> {
    let plain: Vec<_> = names.iter().map(|name| plain_tool_name(name)).collect();
    let choose = |(name, candidate): (&String, &String)| {
        let is_unique = || plain.iter().filter(|other| *other == candidate).count() == 1;
        if !name.is_empty() && (name == candidate || (name.len() == candidate.len() && is_unique()))
        {
            return candidate.clone();
        }
        let mark = format!("_{:08x}", const_fnv1a_hash::fnv1a_hash_str_32(name));
        prefix(candidate, MAX_TOOL_NAME_CHARS - mark.len()).to_owned() + &mark
    };
    names.iter().zip(&plain).map(choose).collect()
}
