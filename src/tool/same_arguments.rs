//! Whether two calls have the same arguments, however those are spelled. No I/O.
//!
//! Numbers compare by value, and a property that is `null` equals one that is left out. A property that
//! the handler's type skips does not count. Only the type knows which those are, aliases included, so it
//! is shown each call with the differences made unreadable. If it accepts both, it has read none of them.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, Visitor,
};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value, json, map};

use super::schema::Schema;

/// [`are_same`] for one type of arguments.
pub(super) type CompareArguments = fn(&Value, &Value, Option<&Schema>) -> bool;

pub(super) fn are_same<A: DeserializeOwned>(
    one: &Value,
    other: &Value,
    schema: Option<&Schema>,
) -> bool {
    let one = with_integers(one);
    let other = with_integers(other);
    let skips_differences = |own, other| {
        let pair = Pair { own, other, name: "", schema };
        catch_unwind(AssertUnwindSafe(|| A::deserialize(pair).is_ok())).unwrap_or(false)
    };
    are_equal(&one, &other) || (skips_differences(&one, &other) && skips_differences(&other, &one))
}

/// `value` with each whole float as the integer that it equals.
fn with_integers(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(with_integers).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), with_integers(field))).collect()
        }
        Value::Number(number) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0)
            .and_then(|float| format!("{float:.0}").parse().ok())
            .and_then(serde_json::Number::from_i128)
            .map_or_else(|| value.clone(), Value::Number),
        _ => value.clone(),
    }
}

fn are_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| are_equal(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.iter().all(|(name, field)| are_equal(field, property(other, name)))
                && other.iter().all(|(name, field)| field.is_null() || one.contains_key(name))
        }
        _ => one == other,
    }
}

fn property<'a>(fields: &'a Map<String, Value>, name: &str) -> &'a Value {
    fields.get(name).unwrap_or(&Value::Null)
}

/// Deserializes as `own` does, except that a part that differs from `other` can only be skipped.
#[derive(Clone, Copy)]
struct Pair<'a> {
    own: &'a Value,
    other: &'a Value,
    /// The property that this is, or is an item of.
    name: &'a str,
    schema: Option<&'a Schema>,
}

impl<'a> Pair<'a> {
    fn fields(self) -> Option<Fields<'a>> {
        let own = self.own.as_object()?.iter();
        Some(Fields { own, other: self.other.as_object()?, current: self })
    }
}

impl<'de> Deserializer<'de> for Pair<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some(fields) = self.fields() {
            return visitor.visit_map(fields);
        }
        match (self.own, self.other) {
            (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
                let items = own.iter().zip(other).map(|(own, other)| Self { own, other, ..self });
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            (own, other) if own == other => own.deserialize_any(visitor),
            // An untagged enum must not get past this by choosing a variant without the property.
            _ if self.schema.is_some_and(|schema| schema.has_property(self.name)) => {
                Err(Error::custom("the calls differ"))
            }
            // Enums and flattened structs buffer every value, and skip some later. These bytes can be
            // buffered, and are neither text nor JSON.
            _ => visitor.visit_bytes(b"\xff"),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.own.is_null() && self.other.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.fields() {
            _ if self.own == self.other => self.own.deserialize_enum(name, variants, visitor),
            Some(fields) => visitor.visit_enum(MapAccessDeserializer::new(fields)),
            None => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for Pair<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Fields<'a> {
    own: map::Iter<'a>,
    other: &'a Map<String, Value>,
    current: Pair<'a>,
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((name, own)) = self.own.next() else { return Ok(None) };
        self.current = Pair { own, other: property(self.other, name), name, ..self.current };
        // Only as an object's key does `serde_json` read `"7"` as a number.
        json!({ name: null }).deserialize_map(FirstKey(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.current)
    }
}

struct FirstKey<S>(S);

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for FirstKey<S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        map.next_key_seed(self.0)
    }
}
