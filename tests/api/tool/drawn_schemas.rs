//! Draws a type, its schema as pydantic or zod would write it, and values of it in many spellings.

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Library {
    Pydantic,
    Zod,
}

#[derive(Debug)]
pub(super) enum Type {
    Integer,
    Decimal,
    Text,
    Set,
    Map,
    List(Box<Type>),
    Model(Model),
    /// Variants that differ in their tag `kind`. In pydantic each tag has a default.
    Union(Vec<Model>),
}

#[derive(Debug)]
pub(super) struct Model {
    fields: Vec<Field>,
    /// As with `extra="allow"` or `passthrough()`.
    takes_others: bool,
}

#[derive(Debug)]
struct Field {
    name: &'static str,
    kind: Type,
    presence: Presence,
}

#[derive(Debug)]
enum Presence {
    Required,
    Default(Value),
    /// It may be `null` or left out, and shows no default.
    Nullish,
}

const TAGS: [&str; 2] = ["start", "stop"];

impl Type {
    pub(super) fn draw_root(library: Library, rng: &mut SmallRng) -> Self {
        Self::Model(Model::draw(library, 2, rng))
    }

    fn draw(library: Library, depth: u32, rng: &mut SmallRng) -> Self {
        match rng.random_range(0..if depth == 0 { 5 } else { 10 }) {
            0 => Self::Integer,
            1 => Self::Decimal,
            2 => Self::Text,
            3 => Self::Set,
            4 => Self::Map,
            5 => Self::List(Self::draw(library, depth - 1, rng).into()),
            6 => Self::Model(Model::draw(library, depth - 1, rng)),
            _ => Self::Union(TAGS.map(|_| Model::draw(library, depth - 1, rng)).into()),
        }
    }

    /// Pydantic puts each model among the `definitions`, and zod writes it in place.
    pub(super) fn schema(&self, library: Library, definitions: &mut Vec<Value>) -> Value {
        let mut model_schema = |model: &Model, tag| {
            let schema = model.schema(tag, library, definitions);
            if library == Library::Zod {
                return schema;
            }
            definitions.push(schema);
            json!({ "$ref": format!("#/$defs/{}", definitions.len() - 1) })
        };
        match self {
            Self::Integer => json!({ "type": "integer" }),
            Self::Decimal => json!({ "anyOf": [{ "type": "number" }, { "type": "string" }] }),
            Self::Text => json!({ "type": "string" }),
            Self::Set => {
                json!({ "type": "array", "items": { "type": "integer" }, "uniqueItems": true })
            }
            Self::Map => json!({ "type": "object", "additionalProperties": true }),
            Self::List(item) => {
                json!({ "type": "array", "items": item.schema(library, definitions) })
            }
            Self::Model(model) => model_schema(model, None),
            Self::Union(variants) => {
                let tagged = variants.iter().zip(TAGS);
                let schemas: Value =
                    tagged.map(|(model, tag)| model_schema(model, Some(tag))).collect();
                json!({ "anyOf": schemas })
            }
        }
    }

    /// A value with every default in it, and nothing blank. Two of these differ only in real values.
    pub(super) fn value(&self, rng: &mut SmallRng) -> Value {
        // Mostly the first choice, so that two draws often differ in only one place.
        let choice = usize::from(rng.random_bool(0.15));
        match self {
            Self::Integer => json!([0, 7][choice]),
            Self::Decimal => json!([19.9, 19.09][choice]),
            Self::Text => json!(["1.1", "1.10"][choice]),
            Self::Set => json!([[1, 2], [1, 3]][choice]),
            Self::Map => json!({ ["a_b", "aB"][choice]: "x" }),
            Self::List(item) => (0..=choice).map(|_| item.value(rng)).collect(),
            Self::Model(model) => model.value(rng).into(),
            Self::Union(variants) => {
                let choice = rng.random_range(0..variants.len());
                let mut fields = variants[choice].value(rng);
                fields.insert("kind".into(), TAGS[choice].into());
                fields.into()
            }
        }
    }

    /// The same `value` as a model might write it: in other spellings, with blanks, or without defaults.
    pub(super) fn spell(&self, value: &Value, library: Library, rng: &mut SmallRng) -> Value {
        let is_odd = rng.random_bool(0.15);
        match (self, value) {
            (Self::Integer, _) if is_odd => json!(format!("{value}.0")),
            (Self::Decimal, _) if is_odd => json!(format!("{value}0")),
            (Self::Set, Value::Array(items)) if is_odd => items.iter().rev().cloned().collect(),
            (Self::Map, Value::Object(fields)) if is_odd => {
                fields.clone().into_iter().chain([("unset".into(), Value::Null)]).collect()
            }
            (Self::List(kind), Value::Array(items)) => {
                items.iter().map(|item| kind.spell(item, library, rng)).collect()
            }
            (Self::Model(model), _) => model.spell(value, library, rng).into(),
            // Without its tag a value can fit several variants. A sloppy spelling in it may then have two readings,
            // and is not mended, as the manual says. So this one is written exactly.
            (Self::Union(_), Value::Object(fields))
                if is_odd && library == Library::Pydantic && value["kind"] == TAGS[0] =>
            {
                fields.clone().into_iter().filter(|(name, _)| name != "kind").collect()
            }
            (Self::Union(variants), _) => {
                let mut fields = variants[variant_of(value)].spell(value, library, rng);
                fields.insert("kind".into(), value["kind"].clone());
                fields.into()
            }
            _ => value.clone(),
        }
    }

    /// What a handler has after its library has read the `arguments`: all of them, and the defaults of the rest.
    pub(super) fn with_defaults(&self, mut arguments: Value) -> Value {
        let model = match (self, &mut arguments) {
            (Self::List(kind), Value::Array(items)) => {
                return items.drain(..).map(|item| kind.with_defaults(item)).collect();
            }
            (Self::Model(model), Value::Object(_)) => model,
            (Self::Union(variants), Value::Object(fields)) => {
                fields.entry("kind").or_insert(TAGS[0].into());
                &variants[variant_of(&arguments)]
            }
            _ => return arguments,
        };
        for Field { name, kind, presence } in &model.fields {
            match (arguments.get_mut(name), presence) {
                (Some(field), _) => *field = kind.with_defaults(field.take()),
                (None, Presence::Default(default)) => arguments[name] = default.clone(),
                (None, _) => {}
            }
        }
        arguments
    }

    /// What this type has in place of no value, if anything.
    fn blank(&self) -> Value {
        match self {
            Self::Text => json!(""),
            Self::Set | Self::List(_) => json!([]),
            Self::Map => json!({}),
            _ => Value::Null,
        }
    }
}

fn variant_of(value: &Value) -> usize {
    TAGS.iter().position(|tag| value["kind"] == *tag).unwrap()
}

impl Model {
    fn draw(library: Library, depth: u32, rng: &mut SmallRng) -> Self {
        let mut names = ["dry_run", "unitPrice", "due_date", "cost_center"];
        names.shuffle(rng);
        // With one required value, no model is `{}`, which would count as blank.
        let mut fields =
            vec![Field { name: "item_id", kind: Type::Integer, presence: Presence::Required }];
        for name in names.into_iter().take(rng.random_range(0..4)) {
            let kind = Type::draw(library, depth, rng);
            let presence = match rng.random_range(0..4) {
                0 => Presence::Required,
                1 => Presence::Default(kind.value(rng)),
                2 if library == Library::Pydantic => Presence::Default(Value::Null),
                _ => Presence::Nullish,
            };
            fields.push(Field { name, kind, presence });
        }
        Self { fields, takes_others: rng.random_bool(0.3) }
    }

    fn schema(&self, tag: Option<&str>, library: Library, definitions: &mut Vec<Value>) -> Value {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for Field { name, kind, presence } in &self.fields {
            let mut schema = kind.schema(library, definitions);
            if matches!(presence, Presence::Nullish | Presence::Default(Value::Null)) {
                schema = json!({ "anyOf": [schema, { "type": "null" }] });
            }
            match presence {
                Presence::Required => required.push(*name),
                Presence::Default(default) => schema["default"] = default.clone(),
                Presence::Nullish => {}
            }
            properties.insert((*name).into(), schema);
        }
        if let Some(tag) = tag {
            properties.insert("kind".into(), json!({ "type": "string", "const": tag }));
            match library {
                Library::Pydantic => properties["kind"]["default"] = tag.into(),
                Library::Zod => required.push("kind"),
            }
        }
        let mut schema =
            json!({ "type": "object", "properties": properties, "required": required });
        if self.takes_others || library == Library::Zod {
            schema["additionalProperties"] = self.takes_others.into();
        }
        schema
    }

    fn value(&self, rng: &mut SmallRng) -> Map<String, Value> {
        let mut fields = Map::new();
        for Field { name, kind, presence } in &self.fields {
            let field = match presence {
                Presence::Default(default) if rng.random_bool(0.7) => default.clone(),
                Presence::Nullish if rng.random_bool(0.7) => Value::Null,
                _ => kind.value(rng),
            };
            fields.insert((*name).into(), field);
        }
        fields
    }

    fn spell(&self, value: &Value, library: Library, rng: &mut SmallRng) -> Map<String, Value> {
        let mut fields = Map::new();
        for Field { name, kind, presence } in &self.fields {
            let field = &value[name];
            let is_default = matches!(presence, Presence::Default(default) if default == field);
            if (is_default || field.is_null()) && rng.random() {
                continue;
            }
            let written = if field.is_null() {
                [Value::Null, Value::Null, kind.blank()].choose(rng).unwrap().clone()
            } else {
                kind.spell(field, library, rng)
            };
            let name = if rng.random_bool(0.1) { name.to_uppercase() } else { (*name).into() };
            fields.insert(name, written);
        }
        fields
    }
}
