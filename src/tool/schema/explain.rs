//! Asks the validator why a value is invalid, where that is cheap.
//!
//! The validator knows the keywords that the outline does not, such as `if` and `not`. But it builds an error
//! for every branch of every union, so its cost multiplies with each level of the value and of the schema.

use std::fmt::Display;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::keywords::referenced;
use crate::text::excerpt;

/// Each of the validator's errors can hold a copy of the value.
const MAX_VALUES: usize = 1000;
const MAX_DEPTH: usize = 4;
/// How often a part of the schema may be applied to a part of the value.
const MAX_STEPS: usize = 10_000;

/// `validator` was built from `schema`, and refuses `value`. The text quotes none of its values.
pub(super) fn explain(validator: &Validator, schema: &Value, value: &Value) -> String {
    let is_cheap =
        is_small(value, MAX_DEPTH, &mut { MAX_VALUES }) && takes_few_steps(schema, value);
    match is_cheap.then(|| validator.validate(value)) {
        Some(Err(error)) => located(&error, &error.masked()),
        _ => "it breaks a rule of the schema; the schema or the value is too complex to say which rule".into(),
    }
}

/// The problem, after the place where `error` was found.
pub(super) fn located(error: &ValidationError<'_>, problem: &impl Display) -> String {
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => excerpt(&format!("{path}: {problem}")),
        None => excerpt(&problem.to_string()),
    }
}

/// Whether `value` nests at most `depth` deep, and has at most `budget` values in it.
fn is_small(value: &Value, depth: usize, budget: &mut usize) -> bool {
    children(value).all(|child| {
        *budget = budget.saturating_sub(1);
        depth > 0 && *budget > 0 && is_small(child, depth - 1, budget)
    })
}

/// Applies every branch of `root` to `value`, as the validator would at worst, and counts the steps.
fn takes_few_steps(root: &Value, value: &Value) -> bool {
    let mut steps = vec![(root, value)];
    let mut taken = 0;
    while let Some(&(schema, value)) = steps.get(taken) {
        taken += 1;
        steps.extend(schema.as_array().into_iter().flatten().map(|branch| (branch, value)));
        for (keyword, rule) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "$ref" | "$dynamicRef" | "$recursiveRef" => match referenced(root, rule) {
                    Some(target) => steps.push((target, value)),
                    None => return false,
                },
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                    steps.push((rule, value));
                }
                "dependentSchemas" | "dependencies" => {
                    steps.extend(children(rule).map(|rule| (rule, value)));
                }
                "properties" => {
                    let fields = value.as_object().into_iter().flatten();
                    steps.extend(fields.filter_map(|(name, field)| Some((rule.get(name)?, field))));
                }
                "patternProperties" => {
                    for rule in children(rule) {
                        steps.extend(children(value).map(|field| (rule, field)));
                    }
                }
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => {
                    steps.extend(children(value).map(|child| (rule, child)));
                }
                _ => {}
            }
        }
        if steps.len() > MAX_STEPS {
            return false;
        }
    }
    true
}

/// The items of a list, or the values of an object.
fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}
