//! The portable forms of the unions that Rust enums and options give.

use serde_json::{Value, json};

use super::keywords::{Keywords, describe, take_list};

/// Leaves a union as `enum`, as `anyOf`, or as its one branch, and without `null`. The branches
/// must be portable already.
pub(super) fn simplify_union(keywords: &mut Keywords) {
    // Several flattened enums in one struct.
    for part in take_list(keywords, "allOf") {
        if let Value::Object(mut part) = part {
            merge_into_one_object(&mut part);
            absorb(keywords, part);
        }
    }
    if let Some(only) = keywords.remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        remove_null(values, Value::is_null);
    }
    let mut branches = [take_list(keywords, "oneOf"), take_list(keywords, "anyOf")].concat();
    if keywords.get("type").is_some_and(Value::is_array) {
        let mut types = take_list(keywords, "type");
        remove_null(&mut types, |kind| kind == "null");
        match <[Value; 1]>::try_from(types) {
            Ok([only]) => {
                keywords.insert("type".into(), only);
            }
            Err(types) => branches.extend(types.iter().map(|kind| json!({ "type": kind }))),
        }
    }
    remove_null(&mut branches, |branch| branch.get("type").is_some_and(|kind| kind == "null"));

    if let Some(listed) = as_one_enum(&branches) {
        absorb(keywords, listed);
    } else if let [Value::Object(only)] = branches.as_mut_slice() {
        if keywords.contains_key("description") && !only.contains_key("enum") {
            only.remove("description");
        }
        absorb(keywords, std::mem::take(only));
    } else if !branches.is_empty() {
        keywords.insert("anyOf".into(), branches.into());
    }
}

/// Turns a union of objects into one object with all their properties, as a root must be. The
/// description says which properties go together.
pub(super) fn merge_into_one_object(keywords: &mut Keywords) {
    let mut variants = Vec::new();
    collect_objects(take_list(keywords, "anyOf"), &mut variants);
    let Some(first) = variants.first() else { return };

    let required_by_all: Vec<_> = list(first, "required")
        .filter(|name| variants.iter().all(|other| list(other, "required").any(|n| n == *name)))
        .collect();
    let mut properties = Keywords::new();
    for (name, schema) in variants.iter().flat_map(properties_of) {
        let union = properties.entry(name).or_insert_with(|| json!({ "anyOf": [] }));
        if let Some(Value::Array(branches)) = union.get_mut("anyOf")
            && !branches.contains(schema)
        {
            branches.push(schema.clone());
        }
    }
    properties.values_mut().filter_map(Value::as_object_mut).for_each(simplify_union);

    describe(keywords, "Give the fields of one of these:");
    for variant in &variants {
        describe(keywords, &summary(variant));
    }
    let mut merged = Keywords::from_iter([("properties".into(), properties.into())]);
    if !required_by_all.is_empty() {
        merged.insert("required".into(), json!(required_by_all));
    }
    absorb(keywords, merged);
}

fn collect_objects(branches: Vec<Value>, objects: &mut Vec<Value>) {
    for mut branch in branches {
        if branch.get("properties").is_some() {
            branch.as_object_mut().map(merge_into_one_object);
            objects.push(branch);
        } else if let Some(keywords) = branch.as_object_mut() {
            collect_objects(take_list(keywords, "anyOf"), objects);
        }
    }
}

/// Such as `- action="Insert", line, text (optional). Adds text.`
fn summary(variant: &Value) -> String {
    let fields = properties_of(variant).map(|(name, schema)| {
        match list(schema, "enum").collect::<Vec<_>>()[..] {
            _ if !list(variant, "required").any(|other| other == name) => {
                format!("{name} (optional)")
            }
            [tag] => format!("{name}={tag}"),
            _ => name.clone(),
        }
    });
    let doc = variant.get("description").and_then(Value::as_str).unwrap_or_default();
    format!("- {}. {doc}", fields.collect::<Vec<_>>().join(", ")).trim_end().into()
}

/// One `enum`, if each branch is a list of values of the same type.
fn as_one_enum(branches: &[Value]) -> Option<Keywords> {
    let kind = branches.first()?.get("type")?;
    let mut merged = Keywords::from_iter([("type".into(), kind.clone())]);
    let mut values = Vec::new();
    for branch in branches {
        let own = branch.get("enum")?.as_array().filter(|_| branch.get("type") == Some(kind))?;
        match (own.as_slice(), branch.get("description").and_then(Value::as_str)) {
            ([Value::String(name)], Some(doc)) if !doc.contains(&format!("{name}: ")) => {
                describe(&mut merged, &format!("{name}: {doc}"));
            }
            (_, Some(doc)) => describe(&mut merged, doc),
            (_, None) => {}
        }
        for value in own {
            if !values.contains(value) {
                values.push(value.clone());
            }
        }
    }
    merged.insert("enum".into(), values.into());
    Some(merged)
}

/// Adds the keywords of a schema that must hold as well.
fn absorb(keywords: &mut Keywords, other: Keywords) {
    for (keyword, value) in other {
        match (keyword.as_str(), keywords.get_mut(&keyword), value) {
            ("description", _, Value::String(text)) => describe(keywords, &text),
            ("properties", Some(Value::Object(own)), Value::Object(more)) => own.extend(more),
            ("required", Some(Value::Array(own)), Value::Array(mut more)) => {
                more.retain(|name| !own.contains(name));
                own.extend(more);
            }
            (_, Some(_), _) => {}
            (_, None, value) => {
                keywords.insert(keyword, value);
            }
        }
    }
}

/// Removes `null` as a choice, since an optional field is one that `required` leaves out. A list of
/// `null` alone stays.
fn remove_null(choices: &mut Vec<Value>, is_null: fn(&Value) -> bool) {
    if !choices.iter().all(is_null) {
        choices.retain(|choice| !is_null(choice));
    }
}

fn list<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema.get(keyword).and_then(Value::as_array).into_iter().flatten()
}

fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}
