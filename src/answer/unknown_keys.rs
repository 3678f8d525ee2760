//! Finds an object that has keys, none of which its struct knows.
//!
//! Serde ignores unknown keys, so it would read such an object as a struct whose optional fields are
//! all empty. This reads the value a second time, and sees the field names that each struct asks for.

use std::cell::Cell;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Map, Value};

use crate::text::{exact_integer, letters};

type Fields = &'static [&'static str];

pub(super) enum Keys<T> {
    Known,
    /// Some keys differed from their fields in letter case or separators, and this is the result.
    Respelled(T),
    /// The object is not the struct with these fields.
    Unknown(Fields),
}

#[derive(Default)]
struct Findings {
    has_respelled: Cell<bool>,
    /// The fields of an outermost struct whose object has none of them.
    unknown: Cell<Option<Fields>>,
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    findings: &'a Findings,
    /// Inside a struct, an object of unknown keys is one empty field, and not an empty answer.
    is_in_struct: bool,
}

pub(super) fn check_keys<T: DeserializeOwned>(value: &Value) -> Keys<T> {
    let findings = Findings::default();
    match (
        T::deserialize(Reader { value, findings: &findings, is_in_struct: false }),
        findings.unknown.get(),
    ) {
        (Ok(respelled), _) if findings.has_respelled.get() => Keys::Respelled(respelled),
        (Err(_), Some(fields)) => Keys::Unknown(fields),
        _ => Keys::Known,
    }
}

/// The field that `key` spells, if there is exactly one.
fn field_spelled(key: &str, fields: Fields) -> Option<&'static str> {
    let key = letters(key);
    let mut spelled = fields.iter().filter(|field| letters(field) == key);
    spelled.next().filter(|_| spelled.next().is_none()).copied()
}

impl<'a> Reader<'a> {
    fn visit_object<V: Visitor<'a>>(
        self,
        object: &'a Map<String, Value>,
        name_of: impl Fn(&'a str) -> &'a str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = object.iter().map(|(key, value)| (name_of(key), Self { value, ..self }));
        visitor.visit_map(MapDeserializer::new(entries))
    }
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let inside = Self { is_in_struct: true, ..self };
        let is_unknown = |object: &&Map<_, _>| {
            !object.is_empty()
                && !fields.is_empty()
                && !fields.iter().any(|field| object.contains_key(*field))
        };
        let Some(object) = self.value.as_object().filter(is_unknown) else {
            return inside.deserialize_any(visitor);
        };
        if !self.is_in_struct {
            self.findings.unknown.set(Some(fields));
        }
        if object.keys().any(|key| field_spelled(key, fields).is_some()) {
            self.findings.has_respelled.set(true);
        } else if !self.is_in_struct {
            return Err(Error::custom("no key is known"));
        }
        inside.visit_object(object, |key| field_spelled(key, fields).unwrap_or(key), visitor)
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Object(object) => self.visit_object(object, |key| key, visitor),
            Value::Array(items) => visitor
                .visit_seq(SeqDeserializer::new(items.iter().map(|value| Self { value, ..self }))),
            other => match other.is_f64().then(|| exact_integer(&other.to_string())).flatten() {
                Some(integer) => visitor.visit_i64(integer),
                None => other.deserialize_any(visitor),
            },
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.value.deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, Error> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
