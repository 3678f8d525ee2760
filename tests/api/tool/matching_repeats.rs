//! `Tool::repeats_match_on` names the properties that say what a call does.

#![expect(dead_code, reason = "only how the types are read matters")]

use aist_client::ToolContext;
use aist_client::testing::Script;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::likeness::Likeness::{Alike, Different, Same};
use super::likeness::{check, given, typed};
use crate::support::bank::{Try, paying_tool};
use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: Option<u32>,
    #[serde(default)]
    shop: u32,
    reason: String,
}

fn refund(order: impl Into<Value>, reason: &str) -> Value {
    json!({ "order": order.into(), "reason": reason })
}

#[tokio::test]
async fn a_reworded_repeat_is_alike_and_never_gets_the_first_key() {
    let reworded = |expected| (refund(1, "damaged"), refund(1, "it was damaged"), expected);
    check(typed::<Refund>(), [reworded(Different)]).await;
    for tool in [typed::<Refund>(), given(None)] {
        let cases = [
            reworded(Alike),
            (refund(1, "damaged"), refund("1", "it was damaged"), Alike),
            (refund(1, "damaged"), refund(1.0, "damaged"), Same),
            (refund(1, "damaged"), refund(2, "damaged"), Different),
        ];
        check(tool.repeats_match_on(["order"]), cases).await;
    }
}

#[tokio::test]
async fn a_call_with_none_of_the_properties_is_compared_whole() {
    let cases = [
        (refund((), "damaged"), refund((), "late"), Different),
        (refund((), "damaged"), refund(1, "damaged"), Different),
        (refund((), ""), json!({ "reason": "", "shop": 0 }), Same),
    ];
    check(typed::<Refund>().repeats_match_on(["order"]), cases).await;
    let blank = [(refund("", "damaged"), json!({ "reason": "damaged" }), Alike)];
    check(given(None).repeats_match_on(["order"]), blank).await;
}

#[tokio::test]
async fn a_property_that_is_left_out_matches_on_its_default() {
    let at = |shop: u32, reason: &str| json!({ "shop": shop, "reason": reason });
    let cases = [
        (at(0, "damaged"), at(0, "late"), Alike),
        (at(0, "damaged"), json!({ "reason": "late" }), Alike),
        (at(0, "damaged"), at(1, "damaged"), Different),
    ];
    check(typed::<Refund>().repeats_match_on(["order", "shop"]), cases).await;
}

#[tokio::test]
async fn it_lasts_only_as_long_as_the_doubt() {
    let calls = ["damaged", "damaged", "late"].map(|reason| refund(1, reason));
    let script = calls.into_iter().fold(Script::new(), |script, call| script.call("work", call));
    let (_service, client) = fake(script).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    let tool = tool.idempotent().repeats_match_on(["order"]);
    client.run_task(request(), options().tools([tool])).await.unwrap();
    let [first, repeat, later] = tries.entries().try_into().unwrap();
    assert!(first == repeat && repeat != later);
}

#[tokio::test]
async fn no_name_or_an_unlisted_one_is_a_defect() {
    for (names, cause) in [(&[][..], "no property"), (&["order", "Shop"], "`Shop`")] {
        let tool = typed::<Refund>().repeats_match_on(names.iter().copied());
        let error = tool.call(refund(1, ""), ToolContext::new()).await.unwrap_err();
        assert_kind!(error, InvalidTool { .. });
        assert_mentions(error, &["repeats_match_on", cause]);
    }
    let lists_nothing = given(json!({ "type": "object" })).repeats_match_on(["order"]);
    assert!(lists_nothing.call(refund(1, ""), ToolContext::new()).await.is_ok());
}
