//! JSON Schemas: deriving them, compiling them, and holding values to them.

mod dialect;
mod explain;
mod keywords;
mod outline;
mod pattern;
mod portable;
mod properties;
mod spelling;
mod union;
mod walk;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::recovery::locked;
use crate::text::has_float;
use explain::{explain, located};
use outline::Outline;
#[cfg(feature = "mcp")]
pub(crate) use portable::with_explicit_containers;
pub(super) use portable::{full_schema, portable};
pub(crate) use walk::CallForms;
use walk::{Purpose, SchemaWalk};

const MAX_CACHED_SCHEMAS: usize = 1024;

/// The compiled schemas of the whole process. They are kept because programs rebuild the same tools
/// and definitions for each request.
static COMPILED: LazyLock<Mutex<HashMap<Value, Arc<Compiled>>>> = LazyLock::new(Mutex::default);

/// A compiled schema. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Schema {
    compiled: Arc<Compiled>,
    is_derived: bool,
}

/// What is wrong with a call's arguments, in words for the model.
pub(super) enum Problem {
    Invalid(String),
    /// They are valid by the letter of a derived schema, but the handler's type would drop a part of them.
    Unlisted(String),
}

struct Compiled {
    source: Value,
    /// Decides whether a value is valid.
    validator: Validator,
    /// Each is built when it is first needed. One tool can give the schema that another has derived.
    given_outline: OnceLock<Outline>,
    derived_outline: OnceLock<Outline>,
}

impl Schema {
    /// `side` is `input`, `output` or `answer`, for the error.
    pub(crate) fn compile(schema: &Value, side: &str) -> Result<Self, String> {
        let cache = || locked(&COMPILED);
        if let Some(compiled) = cache().get(schema) {
            return Ok(Self { compiled: Arc::clone(compiled), is_derived: false });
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
        let (given_outline, derived_outline) = Default::default();
        let compiled = Arc::new(Compiled { source, validator, given_outline, derived_outline });
        let mut cache = cache();
        if cache.len() >= MAX_CACHED_SCHEMAS {
            // At random, so that a program with a few schemas too many still finds most of them.
            let position = getrandom::u32().unwrap_or_default() as usize % cache.len();
            cache.keys().nth(position).cloned().and_then(|evicted| cache.remove(&evicted));
        }
        cache.insert(schema.clone(), Arc::clone(&compiled));
        Ok(Self { compiled, is_derived: false })
    }

    /// Marks it as derived from a handler's type, which closes its objects.
    pub(super) fn derived(self) -> Self {
        Self { is_derived: true, ..self }
    }

    /// The error names the fields at fault, and quotes none of their values.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        if self.compiled.validator.is_valid(value) {
            return Ok(());
        }
        Err(self.explain(value, &self.walk(Purpose::Check).over(&mut value.clone())))
    }

    /// Mends the names and the `null`s of an answer's properties, and checks its ranges, lengths and patterns.
    pub(crate) fn read_answer(&self, value: &mut Value) -> Result<(), String> {
        let problems = self.walk(Purpose::ReadAnswer).over(value);
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }

    /// Turns `value` into the one valid value that it stands for. If there is none, it is mended as far as it
    /// can be, and the problem is worded as by [`check`](Self::check).
    pub(super) fn mend(&self, value: &mut Cow<'_, Value>) -> Option<Problem> {
        // The validator takes `30.0` for an integer, and a handler may not.
        if self.compiled.validator.is_valid(value)
            && !has_float(value, |float| float.fract() == 0.0)
            && self.outline().are_all_known(self.outline().root(), value)
        {
            return None;
        }
        let problems = self.walk(Purpose::Mend).over(value.to_mut());
        if !self.compiled.validator.is_valid(value) {
            return Some(Problem::Invalid(self.explain(value, &problems)));
        }
        (self.is_derived && !problems.is_empty()).then(|| Problem::Unlisted(problems.join("; ")))
    }

    /// The properties that it lists at the top level, in any variant.
    pub(super) fn listed(&self) -> BTreeSet<&str> {
        self.outline().listed(self.outline().root()).collect()
    }

    fn walk(&self, purpose: Purpose) -> SchemaWalk<'_> {
        SchemaWalk::new(self.outline(), purpose)
    }

    fn outline(&self) -> &Outline {
        let Compiled { source, validator, given_outline, derived_outline } = &*self.compiled;
        let outline = if self.is_derived { derived_outline } else { given_outline };
        outline.get_or_init(|| Outline::new(source, validator.draft(), self.is_derived))
    }

    fn explain(&self, value: &Value, problems: &[String]) -> String {
        if problems.is_empty() {
            explain(&self.compiled.validator, &self.compiled.source, value)
        } else {
            problems.join("; ")
        }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_few_schemas_too_many_leave_most_of_them_compiled() {
        let compile = |n| Schema::compile(&json!({ "minimum": n }), "input").unwrap();
        let first: Vec<_> = (0..MAX_CACHED_SCHEMAS + 10).map(compile).collect();
        let kept = first
            .iter()
            .enumerate()
            .filter(|(n, old)| Arc::ptr_eq(&old.compiled, &compile(*n).compiled));
        assert!(kept.count() > MAX_CACHED_SCHEMAS * 9 / 10);
    }
}
