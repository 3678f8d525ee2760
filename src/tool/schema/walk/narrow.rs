//! The walk's choice among the branches of a union, before it looks at a value's parts.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::slice;

use serde_json::{Map, Value};

use super::SchemaWalk;
use crate::tool::schema::outline::Form;

impl SchemaWalk<'_> {
    /// Keeps the forms that `value` could have after mending. If a test would leave none, the forms
    /// before it are kept, so that the problem is reported against the nearest ones.
    pub(super) fn narrow(&self, forms: &[Form], value: &Value) -> Vec<Form> {
        let mut forms = forms.to_vec();
        if keep(&mut forms, |form| self.outline.has_type_of(form, value))
            && forms.len() > 1
            && let Value::Object(fields) = value
        {
            let tags = self.tags_in(&forms, fields);
            if keep(&mut forms, |form| self.fits_tags(form, fields, &tags)) {
                // In this order, so that the model hears of a property that it forgot, and not of those it gave.
                keep(&mut forms, |form| self.has_no_others(form, fields));
                keep(&mut forms, |form| self.has_required(form, fields));
            }
        }
        forms
    }

    /// The tags that `fields` has a value for. A tag is a required property that has one fixed value.
    pub(super) fn tags_in(&self, forms: &[Form], fields: &Map<String, Value>) -> BTreeSet<String> {
        let mut tags = BTreeSet::new();
        for form in forms {
            let find = self.finder(form, fields);
            for (name, id) in self.outline.nodes(form).flat_map(|node| &node.properties) {
                let is_fixed = |form| self.outline.nodes(form).any(|node| node.choices.len() == 1);
                if matches!(self.outline.forms_of(*id), [only] if is_fixed(only))
                    && self.outline.requires(form, name)
                    && find(name).is_some_and(|tag| !tag.is_null())
                {
                    tags.insert(name.clone());
                }
            }
        }
        tags
    }

    /// Whether the form has a place for each of the `tags`, and allows the values that choose among fixed ones.
    pub(super) fn fits_tags(
        &self,
        form: &Form,
        fields: &Map<String, Value>,
        tags: &BTreeSet<String>,
    ) -> bool {
        let has_place = |tag: &String| self.outline.lists(form, tag);
        (!self.outline.is_closed(form) || tags.iter().all(has_place))
            && self.allows_choices(form, fields)
    }

    fn allows_choices(&self, form: &Form, fields: &Map<String, Value>) -> bool {
        let find = self.finder(form, fields);
        let mut properties = self.outline.nodes(form).flat_map(|node| &node.properties);
        properties.all(|(name, id)| {
            let forms = self.outline.forms_of(*id);
            let has_choices = |form| self.outline.nodes(form).any(|node| !node.choices.is_empty());
            let tag = forms.iter().all(has_choices).then(|| find(name));
            tag.flatten().filter(|tag| !tag.is_null()).is_none_or(|tag| {
                self.accepts(forms, tag)
                    || self.reading_of(tag, forms).is_some_and(|tag| self.accepts(forms, &tag))
            })
        })
    }

    fn has_required(&self, form: &Form, fields: &Map<String, Value>) -> bool {
        let find = self.finder(form, fields);
        let mut required = self.outline.nodes(form).flat_map(|node| &node.required);
        required.all(|name| find(name).is_some())
    }

    fn has_no_others(&self, form: &Form, fields: &Map<String, Value>) -> bool {
        fields.iter().all(|(key, field)| {
            self.outline.allows(form, key, field)
                || !self.outline.names_spelled(slice::from_ref(form), key).is_empty()
        })
    }

    /// Returns a function that finds the value of one of the form's properties, in any spelling.
    fn finder<'v>(
        &'v self,
        form: &'v Form,
        fields: &'v Map<String, Value>,
    ) -> impl Fn(&str) -> Option<&'v Value> {
        let respellings = LazyCell::new(|| self.outline.respellings(slice::from_ref(form), fields));
        move |name| match fields.get(name) {
            Some(field) if !field.is_null() => Some(field),
            _ => fields.get(respellings.get(name).map_or(name, String::as_str)),
        }
    }
}

/// Keeps the forms that pass `test`, if there is a choice and any does. Returns whether that was so.
fn keep(forms: &mut Vec<Form>, test: impl Fn(&Form) -> bool) -> bool {
    let narrows = forms.len() > 1 && forms.iter().any(&test);
    if narrows {
        forms.retain(test);
    }
    narrows
}
