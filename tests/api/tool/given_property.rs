//! Over schemas as pydantic and zod write them:
//!
//! 1. Two calls that share a key give the handler equal values, once the schema's defaults are filled in.
//! 2. Two calls that differ only in spelling, blanks or defaults never run under two keys.
//! 3. Two calls that differ in a real value both run.

use aist_client::ToolContext;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde_json::Value;

use super::drawn_schemas::{Library, Type};
use super::likeness::Likeness::{Alike, Different, Invalid, Same};
use super::likeness::{compare, given};
use crate::support::*;

async fn check_library(library: Library) {
    let cases = std::env::var("PROPTEST_CASES").map_or(150, |count| count.parse().unwrap());
    let mut answers = Vec::new();
    for seed in 0..cases {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let root = Type::draw_root(library, rng);
        let mut definitions = Vec::new();
        let mut schema = root.schema(library, &mut definitions);
        schema["$defs"] =
            definitions.into_iter().enumerate().map(|(n, of)| (n.to_string(), of)).collect();
        let received = async |call: &Value| {
            let output = echo_tool(schema.clone()).call(call.clone(), ToolContext::new()).await;
            root.with_defaults(echoed(&output.unwrap()).unwrap())
        };

        let value = root.value(rng);
        let first = root.spell(&value, library, rng);
        for other in [value.clone(), value.clone(), root.value(rng), root.value(rng)] {
            let second = root.spell(&other, library, rng);
            let context = format!("seed {seed}: {first} and then {second}, under {schema}");
            let answer = compare(&given(schema.clone()), &first, &second).await;
            match answer {
                Same => assert_eq!(received(&first).await, received(&second).await, "{context}"),
                Alike | Different => {}
                Invalid => panic!("invalid: {context}"),
            }
            assert_eq!(answer == Different, value != other, "{answer:?} for {context}");
            answers.push(answer);
        }
    }
    // Refusing every repeat would keep all three rules.
    assert!([Same, Alike, Different].iter().all(|answer| answers.contains(answer)));
}

#[tokio::test]
async fn pydantic() {
    check_library(Library::Pydantic).await;
}

#[tokio::test]
async fn zod() {
    check_library(Library::Zod).await;
}
