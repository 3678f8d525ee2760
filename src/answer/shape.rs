//! Asks a type what it is read from.

use serde::de::value::Error;
use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};

pub(super) type Fields = &'static [&'static str];

/// The names of `T`'s fields, if it is a plain struct.
pub(super) fn struct_fields<T: DeserializeOwned>() -> Option<Fields> {
    let mut fields = None;
    let _ = T::deserialize(Probe(&mut fields));
    fields
}

/// Gives no data, and only notes what it was asked for.
struct Probe<'a>(&'a mut Option<Fields>);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("a probe has no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
