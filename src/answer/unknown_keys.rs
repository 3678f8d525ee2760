//! Finds the keys of an answer that serde would pass over.
//!
//! Serde ignores unknown keys, so it would read `dueDate` as no `due_date` at all, and an object of other keys as
//! a struct whose optional fields are all empty. This reads the value a second time, and sees the field names
//! that each struct asks for.

use std::cell::Cell;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _,
    IntoDeserializer, MapAccess, VariantAccess, Visitor,
};
use serde_json::{Error, Value, json, map};

use super::shape::Fields;
use crate::text::{exact_integer, excerpt, name_spelled};

pub(super) enum Keys<T> {
    Known,
    /// Some keys differed from their fields in letter case or separators, and this is the result.
    Respelled(Result<T, String>),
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
    let read = serde_path_to_error::deserialize(Reader {
        value,
        findings: &findings,
        is_in_struct: false,
    });
    match (read, findings.unknown.get()) {
        (Err(_), Some(fields)) => Keys::Unknown(fields),
        (read, _) if findings.has_respelled.get() => {
            Keys::Respelled(read.map_err(|error| excerpt(&error.to_string())))
        }
        _ => Keys::Known,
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
        let Some(object) = self.value.as_object() else { return inside.deserialize_any(visitor) };
        let absent =
            fields.iter().copied().filter(|field| object.get(*field).is_none_or(Value::is_null));
        let respelled =
            |key: &str| name_spelled(key, absent.clone()).filter(|_| !fields.contains(&key));
        let found: Vec<_> = object.keys().filter_map(|key| respelled(key)).collect();
        if !found.is_empty() {
            self.findings.has_respelled.set(true);
        }
        let has_known_key = fields.iter().any(|field| object.contains_key(*field));
        if !self.is_in_struct && !object.is_empty() && !fields.is_empty() && !has_known_key {
            self.findings.unknown.set(Some(fields));
            if found.is_empty() {
                return Err(Error::custom("no key is known"));
            }
        }
        // A field that was found under another spelling is `null` under its own.
        let entries = object.iter().filter(|(key, _)| !found.contains(&key.as_str()));
        let entries =
            entries.map(|(key, value)| (respelled(key).unwrap_or(key), Self { value, ..inside }));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Object(object) => {
                visitor.visit_map(Entries { rest: object.iter(), current: self })
            }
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
        match self.value.as_object().filter(|object| object.len() == 1) {
            Some(object) => visitor.visit_enum(Entries { rest: object.iter(), current: self }),
            None => self.value.deserialize_enum(name, variants, visitor),
        }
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

/// The entries of a map, or the one entry of an enum's variant.
struct Entries<'a> {
    rest: map::Iter<'a>,
    current: Reader<'a>,
}

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.current.value = value;
        // Only as an object's key does `serde_json` read `"7"` as a number.
        json!({ key: null }).deserialize_map(FirstKey(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.current)
    }
}

struct FirstKey<S>(S);

impl<'a, S: DeserializeSeed<'a>> Visitor<'a> for FirstKey<S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        map.next_key_seed(self.0)
    }
}

impl<'a> EnumAccess<'a> for Entries<'a> {
    type Error = Error;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'a>>(
        mut self,
        seed: S,
    ) -> Result<(S::Value, Reader<'a>), Error> {
        let name = self.next_key_seed(seed)?.ok_or_else(|| Error::custom("no variant is named"))?;
        Ok((name, Reader { is_in_struct: true, ..self.current }))
    }
}

impl<'a> VariantAccess<'a> for Reader<'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        <()>::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(self, fields: Fields, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
