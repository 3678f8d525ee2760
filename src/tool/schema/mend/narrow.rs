//! The walk's choice among the branches of a union, before it looks at a value's parts.

use std::slice;

use serde_json::{Map, Value};

use super::SchemaWalk;
use crate::tool::schema::outline::Form;

impl SchemaWalk<'_> {
    /// Keeps the forms that `value` could have after mending. If a test would leave none, the forms
    /// before it are kept, so that the problem is reported against the nearest ones.
    pub(super) fn narrow(&self, forms: &[Form], value: &Value) -> Vec<Form> {
        let mut forms = forms.to_vec();
        let mut keep = |test: &dyn Fn(&Form) -> bool| {
            let goes_on = forms.len() > 1 && forms.iter().any(test);
            if goes_on {
                forms.retain(test);
            }
            goes_on
        };
        if keep(&|form| self.outline.has_type_of(form, value))
            && let Value::Object(fields) = value
            && keep(&|form| self.has_tags(form, fields))
            && keep(&|form| self.has_required(form, fields))
        {
            keep(&|form| self.has_no_others(form, fields));
        }
        forms
    }

    /// A tag is a property with a fixed list of values.
    fn has_tags(&self, form: &Form, fields: &Map<String, Value>) -> bool {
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
            self.properties.allows(form, key, field)
                || !self.properties.names_spelled(slice::from_ref(form), key).is_empty()
        })
    }

    /// Returns a function that finds the value of one of the form's properties, in any spelling.
    fn finder<'v>(
        &'v self,
        form: &'v Form,
        fields: &'v Map<String, Value>,
    ) -> impl Fn(&str) -> Option<&'v Value> {
        let respellings = self.properties.respellings(slice::from_ref(form), fields);
        move |name| fields.get(respellings.get(name).map_or(name, String::as_str))
    }
}
