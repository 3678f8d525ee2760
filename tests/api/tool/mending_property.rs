//! The laws of mending, over drawn schemas and values.

use aist_client::ToolContext;
use futures_util::FutureExt;
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::support::drawn::{check, json_value};
use crate::support::*;

/// A schema, a value that it accepts, and that value with its leaves written as strings.
#[derive(Clone, Debug)]
struct Sample {
    schema: Value,
    valid: Value,
    quoted: Value,
}

fn leaf(kind: &str, valid: Value) -> Sample {
    let quoted = if valid.is_string() { valid.clone() } else { valid.to_string().into() };
    Sample { schema: json!({ "type": kind }), valid, quoted }
}

fn object(fields: &(impl IntoIterator<Item = (String, Sample)> + Clone)) -> Sample {
    let part = |of: fn(Sample) -> Value| -> Map<_, _> {
        fields.clone().into_iter().map(|(name, field)| (name, of(field))).collect()
    };
    let properties = part(|field| field.schema);
    let required: Vec<_> = properties.keys().take(1).collect();
    Sample {
        schema: json!({ "type": "object", "properties": properties, "required": required }),
        valid: part(|field| field.valid).into(),
        quoted: part(|field| field.quoted).into(),
    }
}

fn variant(tag: &str, content: Sample) -> Sample {
    let tag = Sample { schema: json!({ "const": tag }), valid: tag.into(), quoted: tag.into() };
    object(&[("a_tag".into(), tag), ("content".into(), content)])
}

fn samples() -> impl Strategy<Value = Sample> {
    let leaves = prop_oneof![
        any::<i64>().prop_map(|n| leaf("integer", n.into())),
        (-1e9..1e9_f64).prop_map(|x| leaf("number", x.into())),
        any::<bool>().prop_map(|flag| leaf("boolean", flag.into())),
        r"5|true|null|\[\]|a".prop_map(|text| leaf("string", text.into())),
    ];
    let nested = leaves.prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            prop::collection::btree_map("[abc]", inner.clone(), 0..3)
                .prop_map(|fields| object(&fields)),
            (inner.clone(), 0..3_usize).prop_map(|(item, count)| Sample {
                schema: json!({ "type": "array", "items": item.schema }),
                valid: vec![item.valid; count].into(),
                quoted: vec![item.quoted; count].into(),
            }),
            inner.clone().prop_map(|some| Sample {
                schema: json!({ "anyOf": [some.schema, { "type": "null" }] }),
                ..some
            }),
            (inner.clone(), inner).prop_map(|(chosen, other)| {
                let chosen = variant("x", chosen);
                let other = variant("y", other);
                Sample { schema: json!({ "oneOf": [other.schema, chosen.schema] }), ..chosen }
            }),
        ]
    });
    nested.prop_map(|sample| object(&[("a".into(), sample)]))
}

fn mend(schema: &Value, value: &Value) -> Result<Value, String> {
    let tool = echo_tool(schema.clone());
    echoed(&tool.call(value.clone(), ToolContext::new()).now_or_never().unwrap().unwrap())
}

#[test]
fn a_valid_value_stays_and_its_quoted_form_turns_back_into_it() {
    check(samples(), |Sample { schema, valid, quoted }| {
        assert_eq!(mend(&schema, &valid).as_ref(), Ok(&valid));
        assert_eq!(mend(&schema, &quoted), Ok(valid));
    });
}

#[test]
fn any_value_becomes_a_valid_one_or_a_refusal_and_mending_again_changes_nothing() {
    let values = prop_oneof![
        json_value().prop_map(|value| json!({ "a": value })),
        samples().prop_map(|other| other.quoted),
    ];
    check((samples(), values), |(Sample { schema, .. }, value)| match mend(&schema, &value) {
        Ok(mended) => {
            assert!(jsonschema::is_valid(&schema, &mended));
            assert_eq!(mend(&schema, &mended), Ok(mended));
        }
        Err(_) => assert!(!jsonschema::is_valid(&schema, &value)),
    });
}
