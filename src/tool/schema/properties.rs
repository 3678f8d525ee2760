//! Which properties an object may have.
//!
//! A schema *lists* the properties that it names. An object is *free-form* if its other keys are data, as in
//! a map. It is *closed* if it may have no other keys.

use std::collections::{BTreeSet, HashMap};
use std::slice;

use serde_json::{Map, Value};

use super::outline::{Node, Outline, Variant};
use crate::text::{has_several_words, letters};

impl Outline {
    pub(super) fn is_free(&self, variant: &Variant) -> bool {
        // A struct with no fields lists none, but unlike a `Value` it says that it is an object.
        let is_struct =
            |node: &Node| self.is_derived && node.types.iter().any(|name| name == "object");
        self.nodes(variant).any(|node| node.describes_others)
            || self.nodes(variant).all(|node| node.listed.is_empty() && !is_struct(node))
    }

    pub(super) fn is_closed(&self, variant: &Variant) -> bool {
        !self.is_free(variant)
            && (self.is_derived || self.nodes(variant).any(|node| node.forbids_others))
    }

    /// Whether `name` means something in an object of this variant.
    pub(super) fn knows(&self, variant: &Variant, name: &str) -> bool {
        self.lists(variant, name) || self.is_free(variant)
    }

    pub(super) fn lists(&self, variant: &Variant, name: &str) -> bool {
        self.nodes(variant).any(|node| node.listed.contains(name))
    }

    /// Whether this variant takes the field. Even a closed one takes an unlisted `null`, since that is dropped.
    pub(super) fn allows(&self, variant: &Variant, name: &str, field: &Value) -> bool {
        field.is_null() || self.lists(variant, name) || !self.is_closed(variant)
    }

    pub(super) fn requires(&self, variant: &Variant, name: &str) -> bool {
        self.nodes(variant).any(|node| node.required.contains(name))
    }

    /// The variants of the property `name`, in those of `variants` that know it.
    pub(super) fn known_property(&self, variants: &[Variant], name: &str) -> Vec<Variant> {
        self.property(variants.iter().filter(|variant| self.knows(variant, name)), name)
    }

    pub(super) fn listed<'a>(&'a self, variants: &'a [Variant]) -> impl Iterator<Item = &'a str> {
        let nodes = variants.iter().flat_map(move |variant| self.nodes(variant));
        nodes.flat_map(|node| &node.listed).map(String::as_str)
    }

    /// The listed properties that `key` is another spelling of. There are none if `key` is listed itself.
    ///
    /// In a free-form object `dryRun` is surely `dry_run`, but `PATH` beside a listed `path` may well be data.
    /// So there only a name of several words has other spellings.
    pub(super) fn names_spelled<'a>(&'a self, variants: &'a [Variant], key: &str) -> Vec<&'a str> {
        if self.listed(variants).next().is_none()
            || variants.iter().any(|variant| self.lists(variant, key))
        {
            return Vec::new();
        }
        let may_be_meant = |name: &&str| {
            let mut free = variants.iter().filter(|variant| self.is_free(variant));
            free.all(|variant| self.lists(variant, name) && has_several_words(name))
        };
        let letters: String = letters(key).collect();
        let nodes = variants.iter().flat_map(|variant| self.nodes(variant));
        let names = nodes.filter_map(|node| node.spellings.get(&letters)).flatten();
        let names: BTreeSet<_> = names.map(String::as_str).filter(may_be_meant).collect();
        names.into_iter().collect()
    }

    /// For each listed property that is absent or `null`, the one key of `fields` that spells it differently.
    pub(super) fn respellings<'a>(
        &'a self,
        variants: &'a [Variant],
        fields: &Map<String, Value>,
    ) -> HashMap<&'a str, String> {
        let mut keys: HashMap<_, Vec<_>> = HashMap::new();
        for key in fields.keys() {
            let mut names = self.names_spelled(variants, key);
            names.retain(|name| fields.get(*name).is_none_or(Value::is_null));
            if let [name] = names[..] {
                keys.entry(name).or_default().push(key);
            }
        }
        // Of two spellings, nobody can tell which is meant.
        keys.retain(|_, keys| keys.len() == 1);
        keys.into_iter().filter_map(|(name, mut keys)| Some((name, keys.pop()?.clone()))).collect()
    }

    /// Gives each of the [respellings](Self::respellings) its listed name.
    pub(super) fn respell(&self, variants: &[Variant], fields: &mut Map<String, Value>) {
        for (name, key) in self.respellings(variants, fields) {
            if let Some(field) = fields.remove(&key) {
                fields.insert(name.into(), field);
            }
        }
    }

    /// Whether a valid `value` surely has no key to respell or refuse, at any depth. This spares most calls
    /// the walk, and leaves unions to it.
    pub(super) fn are_all_known(&self, variants: &[Variant], value: &Value) -> bool {
        let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
        let mut of_its_type = variants.iter().filter(|variant| self.has_type_of(variant, value));
        match (value, of_its_type.next(), of_its_type.next()) {
            (Value::Object(fields), Some(variant), None) => fields.iter().all(|(name, field)| {
                let is_data = || {
                    self.is_free(variant)
                        && self.names_spelled(slice::from_ref(variant), name).is_empty()
                };
                (self.lists(variant, name) || is_data())
                    && (is_scalar(field)
                        || self.are_all_known(&self.property([variant], name), field))
            }),
            (Value::Array(items), Some(variant), None) => {
                items.iter().enumerate().all(|(index, item)| {
                    is_scalar(item) || self.are_all_known(&self.item([variant], index), item)
                })
            }
            _ => is_scalar(value),
        }
    }
}
