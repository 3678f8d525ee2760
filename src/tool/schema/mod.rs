//! JSON Schemas: deriving them, compiling them, and holding values to them.

mod dialect;
mod keywords;
mod mend;
mod outline;
mod pattern;
mod portable;
mod spelling;
mod union;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::recovery::locked;
use crate::text::{excerpt, has_float};
use mend::{Purpose, SchemaWalk};
use outline::Outline;
#[cfg(feature = "mcp")]
pub(crate) use portable::with_explicit_containers;
pub(super) use portable::{full_schema, portable};

const MAX_CACHED_SCHEMAS: usize = 1024;

/// The compiled schemas of the whole process. They are kept because programs rebuild the same tools
/// and definitions for each request.
static COMPILED: LazyLock<Mutex<HashMap<Value, Schema>>> = LazyLock::new(Mutex::default);

/// A compiled schema. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Schema(Arc<Compiled>);

struct Compiled {
    source: Value,
    /// Alone decides whether a value is valid.
    validator: Validator,
    /// Used to mend a value or to explain its faults, and built when that is first needed.
    outline: OnceLock<Outline>,
}

impl Schema {
    /// `side` is `input`, `output` or `answer`, for the error.
    pub(crate) fn compile(schema: &Value, side: &str) -> Result<Self, String> {
        let cache = || locked(&COMPILED);
        if let Some(compiled) = cache().get(schema) {
            return Ok(compiled.clone());
        }
        let mut source = schema.clone();
        dialect::standardize(&mut source);
        let validator = build(&source).or_else(|_| {
            pattern::respell_refused_patterns(&mut source);
            build(&source)
        });
        let validator = validator.map_err(|error| {
            format!("its {side} schema is invalid: {}", located(&error, &error))
        })?;
        let compiled = Self(Arc::new(Compiled { source, validator, outline: OnceLock::new() }));
        let mut cache = cache();
        if cache.len() >= MAX_CACHED_SCHEMAS {
            // At random, so that a program with a few schemas too many still finds most of them.
            let position = getrandom::u32().unwrap_or_default() as usize % cache.len();
            cache.keys().nth(position).cloned().and_then(|evicted| cache.remove(&evicted));
        }
        cache.insert(schema.clone(), compiled.clone());
        Ok(compiled)
    }

    /// The error names the fields at fault, and quotes none of their values.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.validator.is_valid(value) {
            return Ok(());
        }
        Err(self.explain(
            value,
            &SchemaWalk::new(self.outline(), Purpose::Check).over(&mut value.clone()),
        ))
    }

    /// As [`check`](Self::check), for ranges, lengths and patterns alone.
    pub(crate) fn check_bounds(&self, mut value: Value) -> Result<(), String> {
        let problems = SchemaWalk::new(self.outline(), Purpose::CheckBounds).over(&mut value);
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }

    /// `value` if it is valid, or else the one valid value that it stands for. The error is as that
    /// of [`check`](Self::check).
    pub(super) fn mend<'a>(&self, value: Cow<'a, Value>) -> Result<Cow<'a, Value>, String> {
        // The validator takes `30.0` for an integer, and a handler may not.
        if self.0.validator.is_valid(&value) && !has_float(&value, |float| float.fract() == 0.0) {
            return Ok(value);
        }
        let mut value = value.into_owned();
        let problems = SchemaWalk::new(self.outline(), Purpose::Mend).over(&mut value);
        if self.0.validator.is_valid(&value) {
            return Ok(Cow::Owned(value));
        }
        Err(self.explain(&value, &problems))
    }

    /// Whether any object in the schema has a property of this name.
    pub(super) fn has_property(&self, name: &str) -> bool {
        self.outline().has_property(name)
    }

    fn outline(&self) -> &Outline {
        self.0.outline.get_or_init(|| Outline::new(&self.0.source, self.0.validator.draft()))
    }

    fn explain(&self, value: &Value, problems: &[String]) -> String {
        if !problems.is_empty() {
            return problems.join("; ");
        }
        // The validator knows the keywords that the outline does not. But it builds the errors of
        // every branch of every union, at a cost that multiplies with each level.
        let error = is_small(value, 4, &mut 1000).then(|| self.0.validator.validate(value).err());
        error.flatten().map_or_else(
            || "the fields are valid one by one, but not together".into(),
            |error| located(&error, &error.masked()),
        )
    }
}

fn build(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options()
        // This holds even if another crate turns on jsonschema's retrieval features.
        .offline()
        // Older drafts enforce these, and newer ones take them for hints.
        .should_validate_formats(false)
        .without_content_encoding_support("base64")
        .without_content_media_type_support("application/json")
        .build(schema)
}

/// Whether `value` nests at most `depth` deep, and has at most `budget` values in it.
fn is_small(value: &Value, depth: usize, budget: &mut usize) -> bool {
    let is_small_child = |child| {
        *budget = budget.saturating_sub(1);
        depth > 0 && *budget > 0 && is_small(child, depth - 1, budget)
    };
    match value {
        Value::Array(items) => items.iter().all(is_small_child),
        Value::Object(fields) => fields.values().all(is_small_child),
        _ => true,
    }
}

fn located(error: &ValidationError<'_>, problem: &impl std::fmt::Display) -> String {
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => excerpt(&format!("{path}: {problem}")),
        None => excerpt(&problem.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_few_schemas_too_many_leave_most_of_them_compiled() {
        let compile = |n| Schema::compile(&json!({ "minimum": n }), "input").unwrap();
        let first: Vec<_> = (0..MAX_CACHED_SCHEMAS + 10).map(compile).collect();
        let kept = first.iter().enumerate().filter(|(n, old)| Arc::ptr_eq(&old.0, &compile(*n).0));
        assert!(kept.count() > MAX_CACHED_SCHEMAS * 9 / 10);
    }
}
