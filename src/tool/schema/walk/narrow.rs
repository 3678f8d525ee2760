//! The walk's choice among the branches of a union, before it looks at a value's parts.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::slice;

use serde_json::{Map, Value};

use super::SchemaWalk;
use crate::tool::schema::outline::Variant;

impl SchemaWalk<'_> {
    /// Keeps the variants that `value` could have after mending. If a test would leave none, the variants
    /// before it are kept, so that the problem is reported against the nearest ones.
    pub(super) fn narrow(&self, variants: &[Variant], value: &Value) -> Vec<Variant> {
        let mut variants = variants.to_vec();
        if keep(&mut variants, |variant| self.outline.has_type_of(variant, value))
            && variants.len() > 1
            && let Value::Object(fields) = value
        {
            let tags = self.tags_in(&variants, fields);
            if keep(&mut variants, |variant| self.fits_tags(variant, fields, &tags)) {
                // In this order, so that the model hears of a property that it forgot, and not of those it gave.
                keep(&mut variants, |variant| self.has_no_others(variant, fields));
                keep(&mut variants, |variant| self.has_required(variant, fields));
            }
        }
        variants
    }

    /// The tags that `fields` has a value for. A tag is a required property that has one fixed value.
    pub(super) fn tags_in(
        &self,
        variants: &[Variant],
        fields: &Map<String, Value>,
    ) -> BTreeSet<String> {
        let mut tags = BTreeSet::new();
        for variant in variants {
            let find = self.finder(variant, fields);
            for (name, id) in self.outline.nodes(variant).flat_map(|node| &node.properties) {
                let is_fixed =
                    |variant| self.outline.nodes(variant).any(|node| node.choices.len() == 1);
                if matches!(self.outline.variants_of(*id), [only] if is_fixed(only))
                    && self.outline.requires(variant, name)
                    && find(name).is_some_and(|tag| !tag.is_null())
                {
                    tags.insert(name.clone());
                }
            }
        }
        tags
    }

    /// Whether the variant has a place for each of the `tags`, and allows the values that choose among fixed ones.
    pub(super) fn fits_tags(
        &self,
        variant: &Variant,
        fields: &Map<String, Value>,
        tags: &BTreeSet<String>,
    ) -> bool {
        let has_place = |tag: &String| self.outline.lists(variant, tag);
        (!self.outline.is_closed(variant) || tags.iter().all(has_place))
            && self.allows_choices(variant, fields)
    }

    fn allows_choices(&self, variant: &Variant, fields: &Map<String, Value>) -> bool {
        let find = self.finder(variant, fields);
        let mut properties = self.outline.nodes(variant).flat_map(|node| &node.properties);
        properties.all(|(name, id)| {
            let variants = self.outline.variants_of(*id);
            let has_choices =
                |variant| self.outline.nodes(variant).any(|node| !node.choices.is_empty());
            let tag = variants.iter().all(has_choices).then(|| find(name));
            tag.flatten().filter(|tag| !tag.is_null()).is_none_or(|tag| {
                self.accepts(variants, tag)
                    || self
                        .reading_of(tag, variants)
                        .is_some_and(|tag| self.accepts(variants, &tag))
            })
        })
    }

    fn has_required(&self, variant: &Variant, fields: &Map<String, Value>) -> bool {
        let find = self.finder(variant, fields);
        let mut required = self.outline.nodes(variant).flat_map(|node| &node.required);
        required.all(|name| find(name).is_some())
    }

    fn has_no_others(&self, variant: &Variant, fields: &Map<String, Value>) -> bool {
        fields.iter().all(|(key, field)| {
            self.outline.allows(variant, key, field)
                || !self.outline.names_spelled(slice::from_ref(variant), key).is_empty()
        })
    }

    /// Returns a function that finds the value of one of the variant's properties, in any spelling.
    fn finder<'v>(
        &'v self,
        variant: &'v Variant,
        fields: &'v Map<String, Value>,
    ) -> impl Fn(&str) -> Option<&'v Value> {
        let respellings =
            LazyCell::new(|| self.outline.respellings(slice::from_ref(variant), fields));
        move |name| match fields.get(name) {
            Some(field) if !field.is_null() => Some(field),
            _ => fields.get(respellings.get(name).map_or(name, String::as_str)),
        }
    }
}

/// Keeps the variants that pass `test`, if there is a choice and any does. Returns whether that was so.
fn keep(variants: &mut Vec<Variant>, test: impl Fn(&Variant) -> bool) -> bool {
    let narrows = variants.len() > 1 && variants.iter().any(&test);
    if narrows {
        variants.retain(test);
    }
    narrows
}
