//! Schemas made from Rust types, and their form that every model provider accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::{Transform, transform_subschemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// What arguments of type `A` are validated against. `None` if `A` is not read from an object.
pub(super) fn full_schema<A: JsonSchema>() -> Option<Schema> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    // The name of a Rust type tells the model nothing.
    schema.remove("title");
    match schema.insert("type".into(), json!("object")) {
        Some(kind) if kind == "null" => {
            schema.insert("additionalProperties".into(), json!(false));
        }
        Some(kind) if kind != "object" => return None,
        _ => {}
    }
    Some(schema)
}

/// What the model is shown: no `true` for a subschema, no `null` for an optional field, and no
/// object without `properties`.
pub(super) fn portable(mut schema: Schema) -> Value {
    Portable.transform(&mut schema);
    schema.to_value()
}

struct Portable;

impl Transform for Portable {
    fn transform(&mut self, schema: &mut Schema) {
        if schema.as_bool() == Some(false) {
            return;
        }
        let keywords = schema.ensure_object();
        remove_null(keywords);
        if keywords.get("type").is_some_and(|kind| kind == "object") {
            keywords.entry("properties").or_insert_with(|| json!({}));
        }
        transform_subschemas(self, schema);
    }
}

fn remove_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Object(only)) =
        remove_choice(keywords, "anyOf", |choice| choice.get("type") == Some(&json!("null")))
    {
        keywords.remove("anyOf");
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert(value);
        }
    }
    if let Some(only) = remove_choice(keywords, "type", |kind| kind == "null") {
        keywords.insert("type".into(), only);
    }
    remove_choice(keywords, "enum", Value::is_null);
    if keywords.get("default").is_some_and(Value::is_null) {
        keywords.remove("default");
    }
}

/// Removes the choices that stand for `null` from a list that has others. Gives the one that is
/// left, if only one is.
fn remove_choice(
    keywords: &mut Map<String, Value>,
    keyword: &str,
    is_null: fn(&Value) -> bool,
) -> Option<Value> {
    let choices =
        keywords.get_mut(keyword)?.as_array_mut().filter(|list| !list.iter().all(is_null))?;
    choices.retain(|choice| !is_null(choice));
    choices.first().filter(|_| choices.len() == 1).cloned()
}
