//! Sorts the pieces of a streamed reply into calls.
//!
//! Servers disagree on what ties a piece to its call. An id is believed first, and then `index`.
//! Where neither helps, a piece belongs to the one call that is still being written.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::arguments::{Arguments, opens_object};
use super::delta::merge;
use crate::text::{ValueLimit, size_of_object};

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

#[derive(Default)]
struct Call {
    index: Option<u64>,
    /// All but the arguments.
    fields: Map<String, Value>,
    arguments: Arguments,
    /// Whether it began as a second mention of an earlier call, and so may only repeat that one.
    may_be_repeat: bool,
}

struct Piece {
    index: Option<u64>,
    fields: Map<String, Value>,
    arguments: String,
}

impl Calls {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// As [`size_of_object`] counts it.
    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|call| size_of_object(&call.fields)).sum()
    }

    pub(super) fn add(&mut self, piece: Map<String, Value>) {
        let piece = Piece::new(piece);
        let mut new_call = Call::default();
        if let Some(call) = self.nearest_to(&piece).and_then(|position| self.0.get_mut(position)) {
            if call.goes_on_with(&piece) {
                return call.add(piece);
            }
            if call.is_named_again_by(&piece) {
                new_call.may_be_repeat = true;
                new_call.fields.extend(id_of(&call.fields).map(|id| ("id".into(), id.into())));
            }
        }
        new_call.add(piece);
        self.0.push(new_call);
    }

    /// The position of the call that `piece` either goes on with, or follows.
    fn nearest_to(&self, piece: &Piece) -> Option<usize> {
        let id = id_of(&piece.fields);
        let name = name_of(&piece.fields);
        let has_id = |call: &Call| id.is_some() && id_of(&call.fields) == id;
        let has_index = |call: &Call| call.index == piece.index;
        let latest = |test: &dyn Fn(&Call) -> bool| self.0.iter().rposition(test);
        if let Some(position) = latest(&has_id) {
            return latest(&|call| has_id(call) && has_index(call)).or(Some(position));
        }
        let is_under_way = |call: &Call| !call.arguments.is_blank() && !call.arguments.is_whole();
        let last_if_open = || {
            let (last, earlier) = self.0.split_last()?;
            let may_be_meant = name.is_none()
                || id.is_none() && (is_under_way(last) || id_of(&last.fields).is_some());
            let fits =
                !piece.arguments.is_empty() && last.arguments.can_go_on_with(&piece.arguments);
            (may_be_meant && fits && !earlier.iter().any(is_under_way)).then_some(earlier.len())
        };
        match latest(&has_index) {
            Some(position)
                if name.is_some()
                    || self.0.get(position).is_some_and(|call| !call.arguments.is_whole()) =>
            {
                Some(position)
            }
            None if piece.index.is_none() && id.is_none() => self.0.len().checked_sub(1),
            by_index => last_if_open().or(by_index),
        }
    }

    /// The calls as a whole reply has them, without those that only repeat another.
    pub(super) fn into_entries(self) -> Vec<Value> {
        let label = |call: &Call| json!([id_of(&call.fields), name_of(&call.fields)]);
        let with_id = self.0.iter().filter(|call| id_of(&call.fields).is_some());
        let with_arguments: HashSet<_> =
            with_id.filter(|call| !call.arguments.is_blank()).map(label).collect();
        let mut entries = Vec::new();
        let mut seen = HashSet::new();
        for call in self.0 {
            let label = label(&call);
            let has_id = id_of(&call.fields).is_some();
            let is_empty =
                !has_id && name_of(&call.fields).is_none() && !call.fields.contains_key("name");
            if call.arguments.is_blank()
                && (call.may_be_repeat || is_empty || with_arguments.contains(&label))
            {
                continue;
            }
            let mut fields = call.fields;
            let text = call.arguments.into_text();
            let is_new = seen.insert((label, without_layout(&text)));
            if is_new || !has_id {
                merge(
                    &mut fields,
                    Map::from_iter([("function".into(), json!({ "arguments": text }))]),
                    false,
                );
                entries.push(fields.into());
            }
        }
        entries
    }
}

impl Call {
    fn add(&mut self, piece: Piece) {
        self.index = piece.index.or(self.index);
        self.arguments.push(&piece.arguments);
        merge(&mut self.fields, piece.fields, false);
    }

    /// A new call shows by its name: with a new id, or where this call has no room for the piece.
    fn goes_on_with(&self, piece: &Piece) -> bool {
        let (Some(name), Some(own_name)) = (name_of(&piece.fields), name_of(&self.fields)) else {
            return true;
        };
        let has_moved = piece.index.is_some() && piece.index != self.index;
        // Until the arguments begin, the name itself may come in pieces.
        if self.has_other_id_than(piece)
            || name != own_name && (has_moved || !self.arguments.is_blank())
        {
            false
        } else if self.arguments.is_whole() {
            !piece.arguments.is_empty() && !opens_object(&piece.arguments)
        } else if self.arguments.is_blank() {
            !has_moved || !piece.arguments.is_empty()
        } else {
            !has_moved || self.arguments.can_go_on_with(&piece.arguments)
        }
    }

    fn is_named_again_by(&self, piece: &Piece) -> bool {
        !self.has_other_id_than(piece) && name_of(&piece.fields) == name_of(&self.fields)
    }

    fn has_other_id_than(&self, piece: &Piece) -> bool {
        id_of(&piece.fields).zip(id_of(&self.fields)).is_some_and(|(new, own)| new != own)
    }
}

impl Piece {
    fn new(mut fields: Map<String, Value>) -> Self {
        let index = fields.remove("index").and_then(|index| index.as_u64());
        let function = fields.get_mut("function").and_then(Value::as_object_mut);
        let arguments = match function.and_then(|function| function.remove("arguments")) {
            Some(Value::String(text)) => text,
            Some(other) if !other.is_null() && other != json!({}) => other.to_string(),
            _ => String::new(),
        };
        Self { index, fields, arguments }
    }
}

/// The same text for all ways to space and order the same arguments, unless they are too large to parse.
fn without_layout(arguments: &str) -> String {
    let is_within_limit = ValueLimit::USUAL.check_text(arguments.as_bytes()).is_ok();
    let Some(Ok(mut parsed)) = is_within_limit.then(|| arguments.parse::<Value>()) else {
        return arguments.into();
    };
    parsed.sort_all_objects();
    parsed.to_string()
}

fn id_of(call: &Map<String, Value>) -> Option<&str> {
    call.get("id")?.as_str().filter(|id| !id.is_empty())
}

fn name_of(call: &Map<String, Value>) -> Option<&str> {
    call.get("function")?.get("name")?.as_str().filter(|name| !name.is_empty())
}
