//! Schemas made from Rust types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::json;

/// What arguments of type `A` are validated against. `None` if `A` is not read from an object.
pub(crate) fn full_schema<A: JsonSchema>() -> Option<Schema> {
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
