//! The two forms by which a call is compared with an earlier one. No I/O.
//!
//! Two calls may share an idempotency key only if the handler would get equal values. The second may run under a
//! new key only if it is surely another call. Some calls are neither, so the comparison has three answers. Say
//! that `{"order": 1}` is in doubt, and that `currency` has the default `"EUR"`:
//!
//! | The next call | Is | Because | So it |
//! |---|---|---|---|
//! | `{"order": 1.0, "currency": "EUR"}` | the *same* | its normal form is equal | has the first call's key |
//! | `{"order": 1, "note": ""}` | *alike* | only its loose form is equal | is refused |
//! | `{"order": 1, "currency": "USD"}` | *different* | neither form is equal | runs |
//!
//! The *normal form* leaves out only what cannot matter to the handler, such as a default that is written out.
//! The *loose form* also leaves out what seldom matters, such as an empty text or an unlisted property. With
//! [`repeats_match_on`](crate::Tool::repeats_match_on), it keeps only the properties that are named there.
//!
//! In a union, defaults are filled in instead of left out, since they can be all that tells two variants apart.
//! If `kind` defaults to `"start"` in one variant and to `"stop"` in the next, leaving it out would make the two
//! calls equal.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use jsonschema::Draft;
use serde_json::{Map, Value};

use super::{Purpose, SchemaWalk};
use crate::text::canonical;
use crate::tool::schema::Schema;
use crate::tool::schema::outline::{NodeId, Outline, Variant};
use crate::tool::schema::spelling::{is_blank, numbers};

/// Filling in defaults can make a value much larger. Past this, the rest of a call is compared as it was written.
const MAX_FILLED_BYTES: usize = 4 << 20;

/// Both forms of a call. They are text, since a call in doubt is remembered for long, and parsed JSON takes many
/// times the memory.
#[derive(Clone, Debug)]
pub(crate) struct CallForms {
    pub(in crate::tool) normal: Arc<str>,
    pub(in crate::tool) loose: Arc<str>,
}

/// What a walk keeps while it writes a form.
#[derive(Default)]
pub(super) struct FormState {
    /// Whether the current value is a variant of a union, or a part of one.
    pub(super) is_in_union: bool,
    /// Set for `repeats_match_on`, so that a property that is left out matches on its default.
    fills_in_root: bool,
    /// By the property's node, and by whether it is in a union.
    defaults: HashMap<(NodeId, bool), Option<Rc<DefaultValue>>>,
    filled_bytes: usize,
}

/// A property's default, rewritten as any other value is.
struct DefaultValue {
    value: Value,
    text: String,
}

impl CallForms {
    /// `arguments` must be mended. Both forms start with `tool`, so that calls of two tools never match.
    pub(in crate::tool) fn new(
        tool: &str,
        arguments: &Value,
        schema: Option<&Schema>,
        match_on: &[String],
    ) -> Self {
        static FREE_FORM: LazyLock<Outline> =
            LazyLock::new(|| Outline::new(&true.into(), Draft::default(), false));
        let outline = schema.map_or(&*FREE_FORM, Schema::outline);
        let mut value = arguments.clone();
        value.sort_all_objects();
        SchemaWalk::new(outline, Purpose::NormalForm).over(&mut value);
        let normal: Arc<str> = format!("{tool:?}{}", canonical(&value)).into();

        let mut walk = SchemaWalk::new(outline, Purpose::LooseForm);
        walk.state.fills_in_root = !match_on.is_empty();
        walk.over(&mut value);
        if let Value::Object(fields) = &mut value
            && match_on.iter().any(|name| fields.get(name).is_some_and(|field| !field.is_null()))
        {
            fields.retain(|name, field| match_on.contains(name) && !field.is_null());
        }
        let loose = format!("{tool:?}{}", canonical(&value));
        Self { loose: if *loose == *normal { Arc::clone(&normal) } else { loose.into() }, normal }
    }
}

impl SchemaWalk<'_> {
    /// Whether `value` has the type of more than one of `variants`.
    pub(super) fn is_union(&self, variants: &[Variant], value: &Value) -> bool {
        variants.iter().filter(|variant| self.outline.has_type_of(variant, value)).nth(1).is_some()
    }

    /// Rewrites a value whose parts are rewritten already. Of the variants `allowed` here, it has the `fitting` ones.
    pub(super) fn rewrite(&mut self, value: &mut Value, allowed: &[Variant], fitting: &[Variant]) {
        if fitting.is_empty() || self.state.filled_bytes > MAX_FILLED_BYTES {
            return;
        }
        let is_loose = self.purpose == Purpose::LooseForm;
        // The loose form fills in only the variant itself, so that an empty object within it stays blank.
        let fills_in = if is_loose {
            self.is_union(allowed, value) || (self.depth == 0 && self.state.fills_in_root)
        } else {
            self.state.is_in_union
        };
        match value {
            Value::Object(fields) => self.rewrite_fields(fields, fitting, fills_in),
            Value::Array(items) if self.ignores_order(fitting) => {
                items.sort_by_cached_key(canonical);
            }
            Value::String(text) if is_loose => {
                let number = numbers(text).into_iter().find(|number| self.accepts(allowed, number));
                if let Some(number) = number {
                    *value = number;
                }
            }
            _ => {}
        }
        if is_loose && is_blank(value) {
            *value = Value::Null;
        }
    }

    /// A Rust type cannot tell `null` from an absent property, or one order of a set from another. A handler with
    /// a given schema can, so for it only the loose form ignores them.
    fn ignores_what_serde_does(&self) -> bool {
        self.outline.is_derived || self.purpose == Purpose::LooseForm
    }

    fn ignores_order(&self, variants: &[Variant]) -> bool {
        let is_set = |variant| {
            self.outline.nodes(variant).any(|node| node.has_unique_items)
                && self.outline.nodes(variant).all(|node| node.first_items.is_empty())
        };
        self.ignores_what_serde_does() && variants.iter().all(is_set)
    }

    fn rewrite_fields(
        &mut self,
        fields: &mut Map<String, Value>,
        fitting: &[Variant],
        fills_in: bool,
    ) {
        let outline = self.outline;
        // Of several variants that fit, a handler takes the first that has a place for the most values.
        let mut likely: Vec<_> = fitting.iter().collect();
        likely.sort_by_cached_key(|variant| {
            let is_placed = |(name, field): &(&String, &Value)| {
                !field.is_null() && outline.lists(variant, name)
            };
            Reverse(fields.iter().filter(is_placed).count())
        });
        // The loose form also leaves out the defaults of the others.
        if self.purpose == Purpose::NormalForm {
            likely.truncate(1);
        }
        fields.retain(|name, field| {
            if fitting.iter().any(|variant| outline.lists(variant, name)) {
                self.keeps_listed(&likely, name, field)
            } else {
                self.keeps_unlisted(fitting, field)
            }
        });
        if let Some(variant) = likely.first().filter(|_| fills_in) {
            self.fill_in_defaults(fields, variant);
        }
    }

    fn keeps_listed(&mut self, variants: &[&Variant], name: &str, field: &Value) -> bool {
        // Even if it is blank, since its name can be what chooses the variant, as in `{"Stop": {}}`.
        if variants.iter().all(|variant| self.outline.requires(variant, name)) {
            return true;
        }
        match variants.iter().find_map(|variant| self.default_of(variant, name)) {
            Some(default) => canonical(field) != default.text,
            None => !(field.is_null() && self.ignores_what_serde_does()),
        }
    }

    fn keeps_unlisted(&self, variants: &[Variant], field: &Value) -> bool {
        let is_data = variants.iter().any(|variant| self.outline.is_free(variant));
        if self.purpose == Purpose::LooseForm {
            is_data && !field.is_null()
        } else {
            is_data || !field.is_null()
        }
    }

    fn fill_in_defaults(&mut self, fields: &mut Map<String, Value>, variant: &Variant) {
        for name in self.outline.nodes(variant).flat_map(|node| node.properties.keys()) {
            if !fields.contains_key(name)
                && let Some(default) = self.default_of(variant, name)
                && !default.value.is_null()
            {
                self.state.filled_bytes += name.len() + default.text.len();
                fields.insert(name.clone(), default.value.clone());
            }
        }
        fields.sort_keys();
    }

    fn default_of(&mut self, variant: &Variant, name: &str) -> Option<Rc<DefaultValue>> {
        let (id, default) = self.outline.default_of(variant, name)?;
        let key = (id, self.state.is_in_union);
        if !self.state.defaults.contains_key(&key) {
            // A default can hold its own property again, and this ends that recursion.
            self.state.defaults.insert(key, None);
            let mut value = default.clone();
            value.sort_all_objects();
            self.at(name, |walk| walk.visit(&mut value, walk.outline.variants_of(id)));
            let default = DefaultValue { text: canonical(&value), value };
            self.state.defaults.insert(key, Some(Rc::new(default)));
        }
        self.state.defaults.get(&key)?.clone()
    }
}
