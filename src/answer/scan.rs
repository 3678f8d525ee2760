//! Finds the stretches of a model's text that look like JSON, in one pass.
//!
//! Only outermost values are found, so a part of a larger or cut-off value never is. Markup counts
//! only between values, so text inside a JSON string is data.

const FENCE: &str = "```";

/// What opens and closes a model's reasoning, in any letter case.
const REASONING: [(&str, &str); 11] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[think]", "[/think]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|start_thinking|>", "<|end_thinking|>"),
    ("<|channel|>analysis", "<|channel|>final"),
];

/// A stretch of text that may be the answer.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub(super) text: &'a str,
    pub(super) is_fenced: bool,
    pub(super) is_cut_off: bool,
}

impl Candidate<'_> {
    /// Whether this unfenced value is only prose beside the `fenced` answer. It is if it is another
    /// kind of JSON, or something that prose has anyway, such as `{}` or the citation `[1]`.
    pub(super) fn is_aside_to(self, fenced: Self) -> bool {
        let content = self.text.trim_matches(['[', ']', '{', '}', ' ']);
        self.text.chars().next() != fenced.text.chars().next()
            || content.chars().all(|c| c.is_ascii_digit())
    }
}

/// The candidates outside the model's reasoning, in order.
pub(super) fn candidates(text: &str) -> Vec<Candidate<'_>> {
    let mut found = Vec::new();
    let mut rest = text;
    let mut is_fenced = false;
    let mut is_line_start = true;
    while let Some(first) = rest.chars().next() {
        let mut take = |after: &str, is_cut_off| {
            let text = rest.get(..rest.len() - after.len()).unwrap_or_default();
            found.push(Candidate { text, is_fenced, is_cut_off });
        };
        (rest, is_line_start) = if let Some(after) = after_reasoning(rest) {
            (after, true)
        } else if let Some(after) = after_closing_tag(rest) {
            // Some chat templates open the tag themselves, so all before this was reasoning.
            found.clear();
            is_fenced = false;
            (after, true)
        } else if rest.starts_with(FENCE) {
            is_fenced = !is_fenced;
            let after = rest.trim_start_matches('`').trim_start_matches(' ');
            (strip_tag(after, "json").unwrap_or(after), true)
        } else if opens_container(rest) {
            let (after, is_closed) = after_container(rest);
            if !is_markup(rest, after, is_line_start) {
                take(after, !is_closed);
            }
            (after, false)
        } else if is_line_start && let Some(after) = after_lone_scalar(rest) {
            take(after, false);
            (after, false)
        } else {
            let is_blank = first.is_whitespace() || matches!(first, '`' | '\u{feff}');
            (skip_one(rest), first == '\n' || (is_line_start && is_blank))
        };
    }
    found
}

/// Whether the container from `start` up to `after` is a checkbox or a citation: empty brackets or a bracketed
/// number, with other text in its line.
fn is_markup(start: &str, after: &str, starts_line: bool) -> bool {
    let container = start.get(..start.len() - after.len()).unwrap_or_default();
    let inside = container.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_alone = starts_line && ends_line(after);
    !is_alone && inside.is_some_and(|inside| inside.trim().chars().all(is_in_number))
}

/// Whether `after` has nothing more in its line, but for the end of a span or a block of code.
fn ends_line(after: &str) -> bool {
    let rest = after.trim_start_matches([' ', '\t', '\r', '`']);
    let blank = after.strip_suffix(rest).unwrap_or_default();
    rest.is_empty() || rest.starts_with('\n') || blank.contains(FENCE)
}

/// If `text` opens reasoning, returns what follows its end. Reasoning that is never closed runs to
/// the end.
fn after_reasoning(text: &str) -> Option<&str> {
    let (_, close) = REASONING.iter().find(|(open, _)| strip_tag(text, open).is_some())?;
    let mut tails = text.char_indices().filter_map(|(start, _)| text.get(start..));
    Some(tails.find_map(|tail| strip_tag(tail, close)).unwrap_or_default())
}

fn after_closing_tag(text: &str) -> Option<&str> {
    REASONING.iter().find_map(|(_, close)| strip_tag(text, close))
}

fn strip_tag<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (start, after) = text.split_at_checked(tag.len())?;
    start.eq_ignore_ascii_case(tag).then_some(after)
}

/// Whether `text` starts an object or array, valid or not, as opposed to `{name}` or `[a link]`.
fn opens_container(text: &str) -> bool {
    let is_comment = |text: &str| text.starts_with("//") || text.starts_with("/*");
    let is_followed_by = |after: &str, marks: &[char]| {
        after.trim_start().chars().next().is_none_or(|next| marks.contains(&next))
    };
    if let Some(inside) = text.strip_prefix('{').map(str::trim_start) {
        let after_key = match inside.chars().next() {
            None => return false,
            Some('"' | '\'') => after_string(inside),
            Some(_) => inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_'),
        };
        inside.starts_with('}') || is_comment(inside) || is_followed_by(after_key, &[':'])
    } else if let Some(inside) = text.strip_prefix('[').map(str::trim_start) {
        let next = inside.trim_start_matches(|c: char| is_in_scalar(c) || ", \t\r\n".contains(c));
        match next.chars().next() {
            None => !inside.is_empty(),
            Some('"' | '\'') => is_followed_by(after_string(next), &[',', ']', '/']),
            Some(mark) => "[]{".contains(mark) || is_comment(next) || next.starts_with(FENCE),
        }
    } else {
        false
    }
}

/// What follows the container that starts `text`, and whether the container was closed.
fn after_container(text: &str) -> (&str, bool) {
    let mut rest = text;
    let mut depth = 0_usize;
    loop {
        rest = match rest.as_bytes() {
            [] | [b'`', b'`', b'`', ..] => return (rest, false),
            [b'<' | b'[' | 0x80.., ..] if after_closing_tag(rest).is_some() => {
                return (rest, false);
            }
            [b'"', ..] => after_string(rest),
            // The slashes of an unquoted URL start no comment.
            [b':', b'/', ..] => skip_one(skip_one(rest)),
            [b'/', b'/', ..] => rest.split_once('\n').unwrap_or_default().1,
            [b'/', b'*', ..] => rest.split_once("*/").unwrap_or_default().1,
            [b'}' | b']', ..] if depth == 1 => return (skip_one(rest), true),
            [mark, ..] => {
                depth += usize::from(b"{[".contains(mark));
                depth -= usize::from(b"}]".contains(mark));
                skip_one(rest)
            }
        };
    }
}

/// What follows a string, number, boolean or `null` that has the rest of its line to itself.
fn after_lone_scalar(text: &str) -> Option<&str> {
    let after = match text.chars().next()? {
        '"' => after_string(text),
        '-' | '0'..='9' => text.trim_start_matches(is_in_number),
        _ => ["true", "false", "null"].iter().find_map(|word| text.strip_prefix(word))?,
    };
    let scalar = text.get(..text.len() - after.len())?;
    let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(scalar).is_ok();
    (ends_line(after) && is_json()).then_some(after)
}

/// Returns what follows the string that opens `text`. A string that is never closed runs to the end.
fn after_string(text: &str) -> &str {
    let mut chars = text.chars();
    let quote = chars.next();
    loop {
        match chars.next() {
            Some('\\') => {
                chars.next();
            }
            next if next.is_none() || next == quote => return chars.as_str(),
            _ => {}
        }
    }
}

fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || "+-.eE".contains(c)
}

/// Whether `c` can be part of a number, `true`, `false` or `null`.
fn is_in_scalar(c: char) -> bool {
    c.is_ascii_digit() || "+-.Etruefalsn".contains(c)
}

fn skip_one(text: &str) -> &str {
    let mut chars = text.chars();
    chars.next();
    chars.as_str()
}
