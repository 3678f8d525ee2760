//! Rewrites what OpenAPI 3.0 and older drafts say in their own way, for the validator alone. The model gets
//! the schema as it was given.

use schemars::Schema;
use schemars::transform::{Transform, transform_subschemas};
use serde_json::{Value, json};

use super::keywords::Keywords;

/// The last draft in which `items` may be a list. Renaming that keyword would break a `$ref` into it.
const DRAFT_WITH_TUPLE_ITEMS: &str = "https://json-schema.org/draft/2019-09/schema";

pub(super) fn standardize(root: &mut Value) {
    let draft = root.get("$schema").and_then(Value::as_str).unwrap_or_default();
    let mut rewriter = Rewriter { is_draft_4: draft.contains("draft-04"), has_tuple_items: false };
    rewriter.rewrite(root);
    if let Some(Value::Object(components)) = root.pointer_mut("/components/schemas") {
        components.values_mut().for_each(|schema| rewriter.rewrite(schema));
    }
    if let Some(keywords) = root.as_object_mut().filter(|_| rewriter.has_tuple_items) {
        keywords.entry("$schema").or_insert_with(|| DRAFT_WITH_TUPLE_ITEMS.into());
    }
}

struct Rewriter {
    /// That draft has flags for exclusive bounds itself.
    is_draft_4: bool,
    has_tuple_items: bool,
}

impl Rewriter {
    fn rewrite(&mut self, schema: &mut Value) {
        if let Ok(schema) = schema.try_into() {
            self.transform(schema);
        }
    }
}

impl Transform for Rewriter {
    fn transform(&mut self, schema: &mut Schema) {
        transform_subschemas(self, schema);
        let Some(keywords) = schema.as_object_mut() else { return };
        self.has_tuple_items |= keywords.get("items").is_some_and(Value::is_array);
        if keywords.get("nullable").is_some_and(|flag| flag == true) {
            allow_null(keywords);
        }
        if !self.is_draft_4 {
            replace_flag(keywords, "exclusiveMinimum", "minimum");
            replace_flag(keywords, "exclusiveMaximum", "maximum");
        }
    }
}

fn allow_null(keywords: &mut Keywords) {
    if let Some(kind @ Value::String(_)) = keywords.get_mut("type") {
        *kind = json!([kind]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = keywords.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
    let others = ["$ref", "allOf", "anyOf", "oneOf", "const"].into_iter();
    let others: Keywords = others.filter_map(|keyword| keywords.remove_entry(keyword)).collect();
    if !others.is_empty() {
        keywords.insert("anyOf".into(), json!([others, { "type": "null" }]));
    }
}

/// `{"minimum": 0, "exclusiveMinimum": true}` becomes `{"exclusiveMinimum": 0}`.
fn replace_flag(keywords: &mut Keywords, exclusive: &str, inclusive: &str) {
    if keywords.get(exclusive).is_some_and(Value::is_boolean)
        && keywords.remove(exclusive) == Some(Value::Bool(true))
        && let Some(bound) = keywords.remove(inclusive)
    {
        keywords.insert(exclusive.into(), bound);
    }
}
