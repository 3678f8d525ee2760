//! The two schemas of a Rust type: the full one, which arguments are validated against, and the
//! portable one, which the model is shown.
//!
//! The portable one has only keywords that every provider knows, so it may allow more.

use std::mem;

use schemars::generate::SchemaSettings;
use schemars::transform::{Transform, transform_subschemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::keywords::{Keywords, describe, make_container_explicit, referenced, take_list};
use super::union::{merge_into_one_object, simplify_union};

/// How many references are written out inside one another. The size multiplies with each.
const MAX_EXPANSIONS: usize = 2;

const PORTABLE: [&str; 16] = [
    "type",
    "description",
    "default",
    "enum",
    "anyOf",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "pattern",
];

/// Keywords that tell a model nothing. Any other that is not portable moves to the description.
const NOISE: [&str; 8] = [
    "$defs",
    "$id",
    "$comment",
    "$schema",
    "readOnly",
    "writeOnly",
    "unevaluatedProperties",
    "unevaluatedItems",
];

pub(crate) fn portable(mut schema: Schema) -> Value {
    schema.insert("type".into(), json!("object"));
    let full = schema.clone();
    MakePortable { full: full.as_value(), expansions: 0 }.transform(&mut schema);
    merge_into_one_object(schema.ensure_object());
    schema.to_value()
}

/// Makes every container in a schema explicit. A schema that others wrote gets no other part of the
/// portable form, since that could lose some of its meaning.
#[cfg(feature = "mcp")]
pub(crate) fn with_explicit_containers(keywords: Keywords) -> Value {
    let mut schema = Value::Object(keywords);
    super::keywords::edit_each(&mut schema, make_container_explicit);
    schema
}

struct MakePortable<'a> {
    full: &'a Value,
    expansions: usize,
}

impl Transform for MakePortable<'_> {
    fn transform(&mut self, schema: &mut Schema) {
        if schema.as_bool() == Some(false) {
            return;
        }
        let outer_expansions = self.expansions;
        let keywords = schema.ensure_object();
        while let Some(reference) = keywords.remove("$ref") {
            self.write_out(&reference, keywords);
        }
        keywords.remove("$defs");
        transform_subschemas(self, schema);
        self.expansions = outer_expansions;

        let keywords = schema.ensure_object();
        plain_containers(keywords);
        simplify_union(keywords);
        make_container_explicit(keywords);
        keep_portable(keywords);
    }
}

impl MakePortable<'_> {
    fn write_out(&mut self, reference: &Value, keywords: &mut Keywords) {
        let target = referenced(self.full, reference).and_then(Value::as_object);
        self.expansions += 1;
        let is_too_deep = self.expansions > MAX_EXPANSIONS;
        for (keyword, value) in target.into_iter().flatten() {
            if !is_too_deep || keyword == "type" && value != "array" {
                keywords.entry(keyword).or_insert_with(|| value.clone());
            }
        }
        if is_too_deep {
            describe(keywords, "Nests further, in the same form as above.");
        }
    }
}

/// A tuple becomes a list, and a map with patterned keys a plain map.
fn plain_containers(keywords: &mut Keywords) {
    let union = |mut branches: Vec<Value>| {
        branches.dedup();
        let mut union = Keywords::from_iter([("anyOf".into(), branches.into())]);
        simplify_union(&mut union);
        Value::Object(union)
    };
    let positions = take_list(keywords, "prefixItems");
    if !positions.is_empty() {
        describe(keywords, &format!("The items, in order: {}", json!(positions)));
        keywords.insert("items".into(), union(positions));
    }
    if let Some(Value::Object(keyed)) = keywords.remove("patternProperties") {
        let (patterns, values): (Vec<_>, _) = keyed.into_iter().unzip();
        describe(keywords, &format!("The keys match: {}", patterns.join(" or ")));
        keywords.insert("additionalProperties".into(), union(values));
    }
}

fn keep_portable(keywords: &mut Keywords) {
    let is_text = keywords.get("type").is_some_and(|kind| kind == "string");
    let mut hints = Vec::new();
    for (keyword, value) in mem::take(keywords) {
        match keyword.as_str() {
            "default" if value.is_null() => {}
            // Such as `uint8`, whose range is in `minimum` and `maximum`.
            "format" if !is_text => {}
            "format" if value == "date-time" => {
                keywords.insert(keyword, value);
            }
            known if PORTABLE.contains(&known) => {
                keywords.insert(keyword, value);
            }
            noise if NOISE.contains(&noise) => {}
            _ => hints.push(format!("({keyword}: {value})")),
        }
    }
    for hint in hints {
        describe(keywords, &hint);
    }
}

/// What arguments of type `A` are validated against, or else why `A` cannot be a tool's arguments.
pub(crate) fn full_schema<A: JsonSchema>() -> Result<Schema, &'static str> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    // The name of a Rust type tells the model nothing.
    schema.remove("title");
    match schema.get("type") {
        Some(kind) if kind == "null" => {
            schema.insert("type".into(), json!("object"));
            schema.insert("additionalProperties".into(), json!(false));
        }
        Some(kind) if kind != "object" => return Err("its arguments must be a struct, or `()`"),
        _ => {}
    }
    if has_variant_that_is_no_object(schema.as_value()) {
        return Err(
            r#"a variant of its arguments is no object, so the model could never call it; tag the enum, as with `#[serde(tag = "action")]`"#,
        );
    }
    Ok(schema)
}

fn has_variant_that_is_no_object(schema: &Value) -> bool {
    let is_enum = |branch: &Value| branches(branch).next().is_some();
    // Beside a whole enum, `null` is the `None` of an `Option`, and no variant.
    let may_be_none = branches(schema).any(is_enum);
    branches(schema).any(|branch| match branch.get("type") {
        Some(kind) if kind == "null" => !may_be_none,
        Some(kind) if kind != "object" => true,
        _ => has_variant_that_is_no_object(branch),
    })
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"]
        .into_iter()
        .filter_map(|union| schema.get(union)?.as_array())
        .flatten()
}
