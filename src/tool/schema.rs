//! Compiled JSON Schemas, and what they say about a value.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use jsonschema::Validator;
use serde_json::Value;

use crate::text::excerpt;

const MAX_CACHED_SCHEMAS: usize = 256;
const MAX_PROBLEMS_NAMED: usize = 10;

/// Kept for the process, because programs rebuild the same tools and definitions for each request.
static COMPILED: LazyLock<Mutex<HashMap<Value, Schema>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub(super) struct Schema(Arc<Validator>);

impl Schema {
    /// The error says what is wrong with the schema of this `side` of a tool.
    pub(super) fn compile(schema: &Value, side: &str) -> Result<Self, String> {
        let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = cache().get(schema) {
            return Ok(compiled.clone());
        }
        // `offline` holds even if another crate turns on jsonschema's retrieval features.
        let validator = jsonschema::options().offline().build(schema);
        let validator = validator.map_err(|error| {
            format!(
                "its {side} schema is invalid: {}",
                located(error.instance_path().as_str(), &error)
            )
        })?;
        let compiled = Self(Arc::new(validator));
        let mut cache = cache();
        if cache.len() >= MAX_CACHED_SCHEMAS {
            cache.clear();
        }
        cache.insert(schema.clone(), compiled.clone());
        Ok(compiled)
    }

    /// The error names the fields at fault, and quotes none of their values.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let errors = self.0.iter_errors(value).take(MAX_PROBLEMS_NAMED);
        let problems = errors.map(|error| located(error.instance_path().as_str(), &error.masked()));
        Err(problems.collect::<Vec<_>>().join("; "))
    }

    /// Removes each field that is `null` and may not be, as if the model had left it out. Models
    /// write `null` for "no value" even where the field has a default instead.
    pub(super) fn drop_refused_nulls(&self, arguments: &mut Value) {
        let errors = self.0.iter_errors(arguments).filter(|error| error.instance().is_null());
        let fields: Vec<(String, String)> = errors
            .filter_map(|error| {
                let (parent, field) = error.instance_path().as_str().rsplit_once('/')?;
                let is_named =
                    error.schema_path().as_str().contains(&format!("/properties/{field}/"));
                is_named.then(|| (parent.into(), field.into()))
            })
            .collect();
        for (parent, field) in fields {
            if let Some(object) = arguments.pointer_mut(&parent).and_then(Value::as_object_mut) {
                object.remove(&field);
            }
        }
    }
}

fn located(pointer: &str, problem: &impl std::fmt::Display) -> String {
    match pointer.strip_prefix('/') {
        Some(path) => excerpt(&format!("{path}: {problem}")),
        None => excerpt(&problem.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_equal_schema_is_not_compiled_again() {
        let [first, second] =
            [(); 2].map(|()| Schema::compile(&json!({ "minimum": 1 }), "input").unwrap());
        assert!(Arc::ptr_eq(&first.0, &second.0));
    }
}
