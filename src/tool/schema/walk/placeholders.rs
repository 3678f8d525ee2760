//! Some models send every property that they are shown, with a *placeholder* where they have no value: `""`,
//! `[]`, `{}`, `0` or `false`.

use serde_json::{Map, Value};

use super::SchemaWalk;
use crate::text::canonical;
use crate::tool::schema::spelling::is_blank;

/// Ends the problem of a property that the call does not need.
pub(super) const WAY_OUT: &str = "leave it out or send null";

/// `true` is none, since it could be a `dry_run`.
pub(super) fn is_placeholder(value: &Value) -> bool {
    is_blank(value) || value == false || value.as_f64() == Some(0.0)
}

impl SchemaWalk<'_> {
    /// The model is shown a derived enum at the root as one object, with the properties of all variants. Once
    /// the tag has chosen a variant, this drops the placeholders for the properties of the others.
    pub(super) fn drop_placeholders_of_other_variants(&self, fields: &mut Map<String, Value>) {
        if !fields.values().any(is_placeholder) {
            return;
        }
        let mut chosen = self.outline.root().to_vec();
        let tags = self.tags_in(&chosen, fields);
        chosen.retain(|variant| self.fits_tags(variant, fields, &tags));
        if tags.is_empty() || chosen.is_empty() {
            return;
        }
        fields.retain(|key, field| {
            let is_own = chosen.iter().any(|variant| self.outline.knows(variant, key))
                || !self.outline.names_spelled(&chosen, key).is_empty();
            is_own || !self.says_nothing(key, field)
        });
    }

    /// Whether `field` is a placeholder for a property of the root. Against a default of `true`, `false` is none.
    fn says_nothing(&self, key: &str, field: &Value) -> bool {
        let Some(name) = self.name_at_root(key).filter(|_| is_placeholder(field)) else {
            return false;
        };
        let mut defaults =
            self.outline.root().iter().filter_map(|variant| self.outline.default_of(variant, name));
        defaults.all(|(_, default)| default.is_null() || canonical(default) == canonical(field))
    }

    /// The property that `key` stands for, in any variant of the root.
    pub(super) fn name_at_root<'k>(&'k self, key: &'k str) -> Option<&'k str> {
        let root = self.outline.root();
        match self.outline.names_spelled(root, key)[..] {
            [name] => Some(name),
            _ => root.iter().any(|variant| self.outline.lists(variant, key)).then_some(key),
        }
    }
}
