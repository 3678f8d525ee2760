//! The record of one finished exchange.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Item, number};

/// What a completed task was asked and what it answered.
///
/// It wraps the JSON as it came, unknown fields included. Store it with serde, and pass it to
/// [`TaskRequest::turns`](crate::TaskRequest::turns()) to continue the conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Turn(Map<String, Value>);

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
        number(self.0.get("metadata")?.pointer("/cost/total")?)
            .filter(|cost: &f64| cost.is_finite())
    }

    /// The turn as it is on the wire.
    pub fn as_json(&self) -> &Map<String, Value> {
        &self.0
    }

    pub(super) fn items(&self, field: &str) -> impl Iterator<Item = &Value> {
        let items = self.0.get(field).and_then(Value::as_array);
        items.into_iter().flatten()
    }
}
