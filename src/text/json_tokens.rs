//! Works on JSON as text, for what is lost once it is parsed: the digits of its numbers.

use std::iter::from_fn;

/// Every integer below this is a different float.
const EXACT_FLOAT_LIMIT: u64 = 1 << 53;

/// Splits `text` into strings, comments, numbers and single characters.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    from_fn(move || {
        let first = text.chars().next()?;
        let length = match first {
            '"' => {
                let mut is_escaped = true;
                let is_closing_quote = |c| {
                    let is_closing = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    is_closing
                };
                text.find(is_closing_quote).map(|end| end + 1)
            }
            '/' if text.starts_with("//") => text.find('\n'),
            '/' if text.starts_with("/*") => text.find("*/").map(|end| end + 2),
            '-' | '0'..='9' => text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)),
            _ => Some(first.len_utf8()),
        };
        let (token, rest) = text.split_at_checked(length.unwrap_or(text.len()))?;
        text = rest;
        Some(token)
    })
}

/// `text` without trailing commas, and with whole numbers such as `30.0` written as integers.
pub(super) fn tidied(text: &str) -> String {
    let mut tidy = String::with_capacity(text.len());
    let mut comma_at = None;
    let mut is_after_value = false;
    for token in tokens(text) {
        if !token.trim().is_empty() && !token.starts_with('/') {
            if let Some(comma) = comma_at.filter(|_| matches!(token, "]" | "}")) {
                tidy.replace_range(comma..=comma, " ");
            }
            comma_at = (token == "," && is_after_value).then_some(tidy.len());
            is_after_value = !matches!(token, "[" | "{" | "," | ":");
        }
        match exact_integer(token) {
            Some(integer) => tidy += &integer.to_string(),
            None => tidy += token,
        }
    }
    tidy
}

/// The integer that a JSON number with a point or an exponent stands for, if it surely is one.
pub(crate) fn exact_integer(number: &str) -> Option<i64> {
    let has_fraction_or_exponent = number.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && number.contains(['.', 'e', 'E']);
    let float: f64 = has_fraction_or_exponent.then(|| serde_json::from_str(number).ok())??;
    // A whole float is shown with no fraction, and any other fails to parse.
    let integer: i64 = float.to_string().parse().ok()?;
    (integer.unsigned_abs() < EXACT_FLOAT_LIMIT && keeps_its_digits(number, float))
        .then_some(integer)
}

/// Whether parsing `text` would change an integer in it, which happens past 64 bits.
pub(crate) fn has_rounded_integer(text: &str) -> bool {
    const SAFE_DIGITS: usize = 18;
    let is_rounded = |token: &str| {
        token.len() > SAFE_DIGITS
            && token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
            && token.parse::<i64>().is_err()
            && token.parse::<u64>().is_err()
            && !token.parse().is_ok_and(|float| keeps_its_digits(token, float))
    };
    tokens(text).any(is_rounded)
}

/// Whether `float`, written out, has the digits of `number`.
pub(crate) fn keeps_its_digits(number: &str, float: f64) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    digits(number) == digits(&format!("{float:e}"))
}
