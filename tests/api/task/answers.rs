//! The answer is the one JSON value, outside the model's reasoning, that fits the type asked for.

use std::collections::BTreeMap;

use aist_client::{Result, Task};
use proptest::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::drawn::{check, json_value};
use crate::support::*;

#[derive(Debug, Deserialize, PartialEq)]
struct Review {
    approved: bool,
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T> {
    let turn = json!({ "output": [{ "type": "text", "text": text }] });
    let task = json!({ "uuid": "t1", "status": "completed", "turn": turn });
    Task::deserialize(task).unwrap().json()
}

/// `YES` and `NO` stand for the two reviews.
fn review(text: &str) -> Result<Review> {
    read(&text.replace("YES", r#"{"approved": true}"#).replace("NO", r#"{"approved": false}"#))
}

#[test]
fn a_draft_in_the_reasoning_is_never_the_answer() {
    for text in [
        "<think>```json\nNO\n```</think>\nYES",
        "<Thinking>NO</Thinking> YES <reasoning>NO</reasoning>",
        "The template opened the tag. NO {\"cut\": [\n</think>YES",
        "[THINK]NO[/THINK]YES",
        "<|channel|>analysis<|message|>NO<|end|><|channel|>final<|message|>YES",
        "YES\n<think>or NO",
    ] {
        assert!(review(text).unwrap().approved, "{text}");
    }
    for text in ["<think>```json\nYES\n```</think>I cannot say.", "<think>YES"] {
        assert_kind!(review(text).unwrap_err(), InvalidAnswer { .. });
    }
}

#[test]
fn the_value_is_found_in_any_wrapping() {
    for text in [
        "Sure, here it is: YES Anything else?",
        "\u{feff}YES",
        "`YES`",
        "<answer>YES</answer>",
        "~~~json\nYES\n~~~",
        "```jsonc\n{\n// it's fine }\n\"approved\": true,\n}\n```",
        "```json\nYES",
        "```sh\nls {a,b}\n```\n```json\nYES\n```",
        "For {name} in [0, 1), see [the docs](x) and [false]: YES",
        "It opens with \"{\" or \"[\": YES",
        "Given {\"id\": 7}, as {\"approved\": <bool>}: YES",
        "YES, that is: ```YES```",
    ] {
        assert!(review(text).unwrap().approved, "{text}");
    }
    assert_eq!(read::<u32>("<think>7?</think>\n42").unwrap(), 42);
    assert_eq!(read::<String>("So:\n```json\n\"a [1] b\"\n```").unwrap(), "a [1] b");
}

#[test]
fn a_citation_does_not_compete_with_a_fenced_answer() {
    assert_eq!(read::<Value>("See [1].\n```json\n{\"a\": 1}\n```").unwrap(), json!({ "a": 1 }));
    assert_eq!(read::<Vec<u8>>("See [1].\n```\n[2, 3]\n```").unwrap(), [2, 3]);
}

#[test]
fn text_inside_a_string_is_data() {
    let value = json!({ "note": "</think> ``` {\"note\": \"no\"} <think>" });
    assert_eq!(read::<Value>(&format!("Here: {value}")).unwrap(), value);
}

#[test]
fn what_has_no_single_reading_is_refused_with_the_cause() {
    for (text, cause) in [
        ("Either YES or NO", "two different"),
        ("```json\nNO\n```\nOn second thought: YES", "two different"),
        ("{\"reviews\": [YES, ", "cut off"),
        ("```json\n[YES, {\"appr\n```", "cut off"),
        ("NO No, wait: {\"approved\": tr", "cut off"),
        ("{'all': YES}", "key must be a string"),
        ("Here: {\"review\": YES}", "missing field `approved`"),
        ("Here: {\"approved\": 3}", "approved: invalid type"),
        ("Sorry, no.", "no JSON"),
    ] {
        let error = review(text).unwrap_err();
        assert_kind!(error, InvalidAnswer { .. });
        assert_mentions(with_causes(error), &[cause]);
    }
}

#[test]
fn a_failed_task_gives_its_own_error() {
    let task = json!({ "uuid": "t1", "status": "failed", "error": "out of credit" });
    let error = Task::deserialize(task).unwrap().json::<Review>().unwrap_err();
    assert_kind!(error, TaskFailed { .. });
    assert_mentions(error, &["out of credit"]);
}

#[test]
fn no_text_makes_the_reader_panic() {
    let piece = r#"[{}\[\]"'\\:, \n1é😀]|```|</?think>|/[/*]|\*/|true|json|\[/?THINK\]"#;
    check(prop::collection::vec(piece, 0..40), |pieces| {
        if let Err(error) = read::<Value>(&pieces.concat()) {
            assert_kind!(error, InvalidAnswer { .. });
        }
    });
}

#[test]
fn a_value_wrapped_in_prose_fences_and_reasoning_is_found_again() {
    let prose = r#"(Sure|é😀|it's|\{name\}|\[a link\]|[.,:] |\n|so "so" ){0,6}"#;
    let fence = prop::sample::select(vec![("", ""), ("```json\n", "\n```"), ("\n```", "```\n")]);
    let draft = prop::option::of(json_value());
    check((json_value(), prose, prose, fence, draft), |(value, before, after, fence, draft)| {
        let value = json!({ "value": value });
        let thought = draft.map(|draft| format!("<think>```json\n{draft:#}\n```</think>"));
        let thought = thought.unwrap_or_default();
        let (open, close) = fence;
        let text = format!("{thought}{before} {open}{value:#}{close} {after}");
        assert_eq!(read::<Value>(&text).unwrap(), value, "{text}");
    });
}

#[derive(Debug, Default, Deserialize, PartialEq)]
struct Book {
    title: Option<String>,
    page_count: Option<u32>,
}

#[test]
fn a_whole_number_with_a_point_and_a_comma_in_an_ignored_field_are_read() {
    for text in [
        r#"{"page_count": 30.0}"#,
        r#"Here: {"page_count": 3e1, "tags": ["a",]}"#,
        "{\"about\": {\"a\": \"1.0,]\", // it's \"odd\n}, \"page_count\": 30}",
    ] {
        assert_eq!(read::<Book>(text).unwrap().page_count, Some(30), "{text}");
    }
    for text in [r#"{"page_count": 30.5}"#, r#"{"page_count": 30.0, "page_count": 31}"#] {
        assert_kind!(read::<Book>(text).unwrap_err(), InvalidAnswer { .. });
    }
}

#[test]
fn an_object_with_only_unknown_keys_is_mended_or_is_no_answer() {
    let book = || Book { title: Some("x".into()), page_count: Some(3) };
    let spelled = r#"{"Title": "x", "pageCount": 3.0, "by": "me"}"#;
    assert_eq!(read::<Book>(&format!(r#"For {{"id": 7}}: {spelled}"#)).unwrap(), book());
    assert_eq!(read::<Vec<Option<Book>>>(&format!("[{spelled}]")).unwrap(), [Some(book())]);
    assert_eq!(read::<Book>("{}").unwrap(), Book::default());
    for text in [r#"{"name": "x"}"#, r#"{"Title": "x", "TITLE": "y"}"#, r#"{"Title": 7}"#] {
        assert_mentions(with_causes(read::<Book>(text).unwrap_err()), &["title, page_count"]);
        assert_kind!(read::<Vec<Book>>(&format!("[{text}]")).unwrap_err(), InvalidAnswer { .. });
    }
}

#[test]
fn a_respelled_key_beside_a_known_one_is_its_field_at_any_depth() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Shelf {
        One(Book),
        Many { by_year: BTreeMap<u32, Book>, shelf_name: Option<String> },
    }
    let book = || Book { title: Some("x".into()), page_count: Some(3) };
    let spelled = r#"{"title": "x", "pageCount": 3, "by": "me"}"#;
    assert_eq!(read::<Book>(spelled).unwrap(), book());
    assert_eq!(read::<Shelf>(&format!(r#"{{"One": {spelled}}}"#)).unwrap(), Shelf::One(book()));
    assert_eq!(
        read::<Shelf>(&format!(
            r#"{{"Many": {{"by_year": {{"1999": {spelled}}}, "shelfName": "a"}}}}"#
        ))
        .unwrap(),
        Shelf::Many { by_year: [(1999, book())].into(), shelf_name: Some("a".into()) }
    );

    let beside_its_field = r#"{"page_count": 1, "pageCount": 3}"#;
    assert_eq!(read::<Book>(beside_its_field).unwrap().page_count, Some(1));
    let error = read::<Book>(r#"{"title": "x", "pageCount": "many"}"#).unwrap_err();
    assert_mentions(with_causes(error), &["page_count: invalid type"]);
}

#[test]
fn in_a_line_of_prose_empty_brackets_and_a_bracketed_number_are_no_list() {
    for text in [
        r#"By the source [1]: {"orders": [4, 9]}"#,
        "[1] A source.",
        "To do:\n- [ ] buy milk",
        "```markdown\n* [ ]\n```",
    ] {
        assert_kind!(read::<Vec<u32>>(text).unwrap_err(), InvalidAnswer { .. });
    }
    for (text, list) in [
        ("The orders are [4, 9].", &[4, 9][..]),
        ("By the source [1], they are [4, 9].", &[4, 9]),
        ("The orders:\r\n  [4]\r\nThat is all.", &[4]),
        ("<think>none</think>[]", &[]),
        ("So:\n`[4]`", &[4]),
        ("So: ```json [4] ```", &[4]),
    ] {
        assert_eq!(read::<Vec<u32>>(text).unwrap(), list, "{text}");
    }
}
