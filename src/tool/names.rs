//! Finds the tool that the model meant, despite its spelling. No I/O.

use crate::text::is_spelled_alike;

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
