//! The record of one finished exchange.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::php::list_items;
use super::{Item, number};

/// What a completed task was asked and what it answered. Cheap to clone.
///
/// It wraps the JSON as it came, unknown fields included. Store it with serde, and pass it to
/// [`TaskRequest::turns`](crate::TaskRequest::turns()) to continue the conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn(Arc<Map<String, Value>>);

impl Turn {
    /// The items that were sent.
    pub fn input(&self) -> impl Iterator<Item = Item> {
        self.items("input").cloned().map(Item::from)
    }

    /// The items of the answer.
    pub fn output(&self) -> impl Iterator<Item = Item> {
        self.items("output").cloned().map(Item::from)
    }

    /// The model that answered, which can differ from the assistant's first choice.
    pub fn model(&self) -> Option<&str> {
        self.0.get("metadata")?.get("model")?.as_str()
    }

    /// The total cost, or `None` if the service gave none.
    pub fn cost(&self) -> Option<f64> {
        number(self.0.get("metadata")?.get("cost")?.get("total")?)
            .filter(|cost: &f64| cost.is_finite())
    }

    /// The turn as it is on the wire.
    pub fn as_json(&self) -> &Map<String, Value> {
        &self.0
    }

    pub(super) fn items(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.0.get(field).and_then(list_items).into_iter().flatten()
    }

    /// Whether the answer is a list of items, so that no part of it is passed over in silence.
    pub(crate) fn has_readable_output(&self) -> bool {
        let is_readable = |item: &Value| {
            let is_text = item.get("type").is_some_and(|kind| kind == "text");
            let text = item.get("text").filter(|text| is_text && !text.is_null());
            (item.is_object() || item.is_null()) && text.is_none_or(Value::is_string)
        };
        let output = self.0.get("output").filter(|output| !output.is_null());
        output.is_none_or(|output| {
            list_items(output).is_some_and(|items| items.into_iter().all(is_readable))
        })
    }
}

impl Serialize for Turn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Turn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Arc::new).map(Self)
    }
}
