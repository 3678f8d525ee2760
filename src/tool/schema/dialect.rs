//! Rewrites what OpenAPI 3.0 and older drafts say in their own way, for the validator alone. The model gets
//! the schema as it was given.

use serde_json::{Value, json};

use super::keywords::{Keywords, edit_each, referenced};

/// The last draft in which `items` may be a list. Renaming that keyword would break a `$ref` into it.
const DRAFT_WITH_TUPLE_ITEMS: &str = "https://json-schema.org/draft/2019-09/schema";

/// These would refuse `null` even if `type` allowed it. So a nullable schema gets a union with `null`, and
/// they move into its first branch.
const MOVED_KEYWORDS: [&str; 5] = ["$ref", "allOf", "anyOf", "oneOf", "const"];

/// The value of `nullable` in a schema whose keywords were moved.
const MOVED: &str = "moved";

pub(super) fn standardize(root: &mut Value) {
    // That draft has flags for exclusive bounds itself.
    let is_draft_4 =
        root.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("draft-04"));
    let (mut has_tuple_items, mut has_nullable) = (false, false);
    for_each_schema(root, |keywords| {
        has_tuple_items |= keywords.get("items").is_some_and(Value::is_array);
        if keywords.get("nullable").is_some_and(|flag| flag == true) {
            has_nullable = true;
            allow_null(keywords);
        }
        if !is_draft_4 {
            replace_flag(keywords, "exclusiveMinimum", "minimum");
            replace_flag(keywords, "exclusiveMaximum", "maximum");
        }
    });
    if has_nullable {
        let rewritten = root.clone();
        for_each_schema(root, |keywords| {
            if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
                *reference = follow_moves(&rewritten, reference);
            }
        });
    }
    if let Some(keywords) = root.as_object_mut().filter(|_| has_tuple_items) {
        keywords.entry("$schema").or_insert_with(|| DRAFT_WITH_TUPLE_ITEMS.into());
    }
}

/// As [`edit_each`], and also for OpenAPI's components.
fn for_each_schema(root: &mut Value, mut edit: impl FnMut(&mut Keywords)) {
    edit_each(root, &mut edit);
    if let Some(Value::Object(components)) = root.pointer_mut("/components/schemas") {
        components.values_mut().for_each(|schema| edit_each(schema, &mut edit));
    }
}

/// Where `reference` leads, now that keywords on its way may have moved.
fn follow_moves(root: &Value, reference: &str) -> String {
    let mut steps = reference.split('/');
    let start = steps.next().unwrap_or_default().to_owned();
    steps.fold(start, |path, step| {
        let nullable = referenced(root, &path.as_str().into()).and_then(|of| of.get("nullable"));
        let has_moved =
            MOVED_KEYWORDS.contains(&step) && nullable.is_some_and(|mark| mark == MOVED);
        if has_moved { format!("{path}/anyOf/0/{step}") } else { format!("{path}/{step}") }
    })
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
    let moved = MOVED_KEYWORDS.into_iter().filter_map(|keyword| keywords.remove_entry(keyword));
    let moved: Keywords = moved.collect();
    if !moved.is_empty() {
        keywords.insert("anyOf".into(), json!([moved, { "type": "null" }]));
        keywords.insert("nullable".into(), MOVED.into());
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
