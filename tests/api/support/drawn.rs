//! Seeded property tests.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::Value;

pub(crate) fn check<S: Strategy>(cases: S, test: impl Fn(S::Value)) {
    check_some(256, cases, test);
}

/// Runs `test` on the same drawn cases every time, and shrinks one that panics. `PROPTEST_CASES`
/// overrides how many.
pub(crate) fn check_some<S: Strategy>(count: u32, cases: S, test: impl Fn(S::Value)) {
    let count = std::env::var("PROPTEST_CASES").map_or(count, |count| count.parse().unwrap());
    let config = Config { cases: count, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&cases, |case| {
        test(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Any JSON, with strings that look like markup.
pub(crate) fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1e9..1e9).prop_map(Value::from),
        r#"([ab{}\[\]"\\\n5]|```|<think>|true){0,3}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[abc]", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}
