//! Which properties an object may have.
//!
//! A schema *lists* the properties that it names. An object is *free-form* if its other keys are data, as in
//! a map. It is *closed* if it may have no other keys.

use std::collections::{BTreeSet, HashMap};
use std::slice;

use serde_json::{Map, Value};

use super::outline::{Form, Node, Outline};
use crate::text::{has_several_words, letters};

impl Outline {
    pub(super) fn is_free(&self, form: &Form) -> bool {
        // A struct with no fields lists none, but unlike a `Value` it says that it is an object.
        let is_struct =
            |node: &Node| self.is_derived && node.types.iter().any(|name| name == "object");
        self.nodes(form).any(|node| node.describes_others)
            || self.nodes(form).all(|node| node.listed.is_empty() && !is_struct(node))
    }

    pub(super) fn is_closed(&self, form: &Form) -> bool {
        !self.is_free(form) && (self.is_derived || self.nodes(form).any(|node| node.forbids_others))
    }

    /// Whether `name` means something in an object of this form.
    pub(super) fn knows(&self, form: &Form, name: &str) -> bool {
        self.lists(form, name) || self.is_free(form)
    }

    pub(super) fn lists(&self, form: &Form, name: &str) -> bool {
        self.nodes(form).any(|node| node.listed.contains(name))
    }

    /// Whether an object of this form may have the property, or can do without it.
    pub(super) fn allows(&self, form: &Form, name: &str, field: &Value) -> bool {
        field.is_null() || self.lists(form, name) || !self.is_closed(form)
    }

    pub(super) fn requires(&self, form: &Form, name: &str) -> bool {
        self.nodes(form).any(|node| node.required.contains(name))
    }

    /// The forms of the property `name`, in those of `forms` that know it.
    pub(super) fn known_property(&self, forms: &[Form], name: &str) -> Vec<Form> {
        self.property(forms.iter().filter(|form| self.knows(form, name)), name)
    }

    pub(super) fn listed<'a>(&'a self, forms: &'a [Form]) -> impl Iterator<Item = &'a str> + Clone {
        let nodes = forms.iter().flat_map(move |form| self.nodes(form));
        nodes.flat_map(|node| &node.listed).map(String::as_str)
    }

    /// The listed properties that `key` is another spelling of. There are none if `key` is listed itself.
    ///
    /// In a free-form object `dryRun` is surely `dry_run`, but `PATH` beside a listed `path` may well be data.
    /// So there only a name of several words has other spellings.
    pub(super) fn names_spelled<'a>(&'a self, forms: &'a [Form], key: &str) -> Vec<&'a str> {
        if self.listed(forms).next().is_none() || forms.iter().any(|form| self.lists(form, key)) {
            return Vec::new();
        }
        let may_be_meant = |name: &&str| {
            let mut free = forms.iter().filter(|form| self.is_free(form));
            free.all(|form| self.lists(form, name) && has_several_words(name))
        };
        let letters: String = letters(key).collect();
        let nodes = forms.iter().flat_map(|form| self.nodes(form));
        let names = nodes.filter_map(|node| node.spellings.get(&letters)).flatten();
        let names: BTreeSet<_> = names.map(String::as_str).filter(may_be_meant).collect();
        names.into_iter().collect()
    }

    /// For each listed property that is absent or `null`, the one key of `fields` that spells it differently.
    pub(super) fn respellings<'a>(
        &'a self,
        forms: &'a [Form],
        fields: &Map<String, Value>,
    ) -> HashMap<&'a str, String> {
        let mut keys: HashMap<_, Vec<_>> = HashMap::new();
        for key in fields.keys() {
            let mut names = self.names_spelled(forms, key);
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
    pub(super) fn respell(&self, forms: &[Form], fields: &mut Map<String, Value>) {
        for (name, key) in self.respellings(forms, fields) {
            if let Some(field) = fields.remove(&key) {
                fields.insert(name.into(), field);
            }
        }
    }

    /// Whether a valid `value` surely has no key to respell or refuse, at any depth. This spares most calls
    /// the walk, and leaves unions to it.
    pub(super) fn are_all_known(&self, forms: &[Form], value: &Value) -> bool {
        let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
        let mut of_its_type = forms.iter().filter(|form| self.has_type_of(form, value));
        match (value, of_its_type.next(), of_its_type.next()) {
            (Value::Object(fields), Some(form), None) => fields.iter().all(|(name, field)| {
                self.knows(form, name)
                    && self.names_spelled(slice::from_ref(form), name).is_empty()
                    && (is_scalar(field) || self.are_all_known(&self.property([form], name), field))
            }),
            (Value::Array(items), Some(form), None) => {
                items.iter().enumerate().all(|(index, item)| {
                    is_scalar(item) || self.are_all_known(&self.item([form], index), item)
                })
            }
            _ => is_scalar(value),
        }
    }
}
