//! The walk's part in comparing calls: it takes out of a value whatever makes no other call.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::SchemaWalk;
use crate::text::canonical;
use crate::tool::schema::outline::{Form, NodeId};

impl SchemaWalk<'_> {
    /// Walks all of `value`, and returns the unlisted properties that it has taken out.
    pub(in crate::tool::schema) fn compare(mut self, value: &mut Value) -> String {
        self.visit(value, self.outline.root());
        self.unlisted
    }

    /// `forms` are those that `value` fits, and its parts are normalized already.
    pub(super) fn normalize(&mut self, value: &mut Value, forms: &[Form]) {
        let is_set = |form| {
            self.outline.nodes(form).any(|node| node.has_unique_items)
                && self.outline.nodes(form).all(|node| node.first_items.is_empty())
        };
        match value {
            _ if forms.is_empty() => {}
            Value::Array(items) if forms.iter().all(is_set) => items.sort_by_cached_key(canonical),
            Value::Object(fields) if !forms.iter().any(|form| self.properties.is_free(form)) => {
                self.normalize_fields(fields, forms);
            }
            _ => {}
        }
    }

    fn normalize_fields(&mut self, fields: &mut Map<String, Value>, forms: &[Form]) {
        let properties = self.properties;
        fields.retain(|name, field| {
            if !forms.iter().any(|form| properties.lists(form, name)) {
                if !field.is_null() {
                    let _ = writeln!(self.unlisted, "{}/{name:?}: {}", self.path, canonical(field));
                }
                return false;
            }
            if forms.iter().any(|form| properties.requires(form, name)) {
                return true;
            }
            // Serde takes the first variant that fits, so that one's default counts.
            let mut nodes = forms.iter().flat_map(|form| properties.outline.nodes(form));
            let id = nodes.find_map(|node| node.properties.get(name));
            match id.and_then(|id| self.default_of(*id)) {
                Some(default) => canonical(field) != default,
                None => !field.is_null(),
            }
        });
    }

    /// The canonical text of the node's default, which is normalized as any other value is.
    fn default_of(&mut self, id: NodeId) -> Option<&str> {
        if !self.defaults.contains_key(&id) {
            let mut default = self.outline.default_of(id)?.clone();
            // A default can hold its own property again, and this ends that recursion.
            self.defaults.insert(id, None);
            let unlisted_before = self.unlisted.len();
            default.sort_all_objects();
            self.visit(&mut default, self.outline.forms_of(id));
            self.unlisted.truncate(unlisted_before);
            self.defaults.insert(id, Some(canonical(&default)));
        }
        self.defaults.get(&id)?.as_deref()
    }
}
