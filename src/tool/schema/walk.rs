//! Follows a value through its schema. It mends what can mean only one thing, and reports the other problems.
//!
//! Each part of the value is visited once, and the walk ends after ten problems. A part is changed only if no
//! variant takes it as it is. So `"5"` becomes `5` for an integer, but stays where a string is allowed too.

mod call_forms;
mod narrow;
mod placeholders;
mod problems;

use std::fmt::{Display, Write};
use std::slice;

use serde_json::{Map, Value};

use super::outline::{Node, Outline, Variant};
use super::spelling::readings;
use crate::text::{SharedLimit, exact_integer, prefix};
pub(crate) use call_forms::CallForms;
use call_forms::FormState;
use placeholders::{WAY_OUT, is_placeholder};

const MAX_PROBLEMS: usize = 10;
/// As deep as a reply can nest. JSON that is read out of a string could otherwise nest deeper
/// still.
const MAX_DEPTH: usize = 128;

/// What a walk does with a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Check,
    Mend,
    /// Mends only the names of properties, and a `null` that stands for "left out". Reports only ranges, lengths
    /// and patterns. Serde judges the rest of an answer, and knows more spellings than the schema does.
    ReadAnswer,
    /// Turns a mended call into its normal form, and reports nothing.
    NormalForm,
    /// Turns a normal form into the loose one, and reports nothing.
    LooseForm,
}

/// One pass over a value and its schema.
pub(super) struct SchemaWalk<'a> {
    outline: &'a Outline,
    purpose: Purpose,
    path: String,
    depth: usize,
    problems: Vec<String>,
    /// For the strings that are read as JSON.
    limit: SharedLimit,
    state: FormState,
}

impl<'a> SchemaWalk<'a> {
    pub(super) fn new(outline: &'a Outline, purpose: Purpose) -> Self {
        Self {
            outline,
            purpose,
            path: String::new(),
            depth: 0,
            problems: Vec::new(),
            limit: SharedLimit::default(),
            state: FormState::default(),
        }
    }

    /// Walks all of `value`, and returns the problems that remain.
    pub(super) fn over(mut self, value: &mut Value) -> Vec<String> {
        if let Value::Object(fields) = value
            && self.purpose == Purpose::Mend
            && self.outline.is_derived
        {
            self.drop_placeholders_of_other_variants(fields);
        }
        self.visit(value, self.outline.root());
        self.limit.check().map_or_else(|cause| vec![cause.to_string()], |()| self.problems)
    }

    /// Returns those of the `allowed` variants that all of `value` fits, once it is mended.
    fn visit(&mut self, value: &mut Value, allowed: &[Variant]) -> Vec<Variant> {
        if let Some(reading) = self.reading_of(value, allowed) {
            *value = reading;
        }
        let writes_a_form = matches!(self.purpose, Purpose::NormalForm | Purpose::LooseForm);
        let was_in_union = self.state.is_in_union;
        self.state.is_in_union |= writes_a_form && self.is_union(allowed, value);
        let variants = self.narrow(allowed, value);
        let problems_before = self.problems.len();
        let mut fitting = variants.clone();
        match value {
            Value::Object(fields) => self.visit_fields(fields, &variants, &mut fitting),
            Value::Array(items) => self.visit_items(items, &variants, &mut fitting),
            _ => {}
        }
        fitting.retain(|variant| self.accepts(slice::from_ref(variant), value));
        if writes_a_form {
            self.rewrite(value, allowed, if fitting.is_empty() { &variants } else { &fitting });
            self.state.is_in_union = was_in_union;
            return fitting;
        }
        let has_faulty_part = self.problems.len() > problems_before;
        // If a union's tag was reported as wrong, the fields that each variant lacks are only noise.
        let is_explained = variants.len() > 1 && has_faulty_part;
        if fitting.is_empty() && !is_explained {
            if !self.accepts(&variants, value) {
                self.report(value, &variants);
            } else if !has_faulty_part && self.purpose != Purpose::ReadAnswer {
                self.add_problem("its parts belong to different variants; give those of one");
            }
        }
        fitting
    }

    /// Takes out of `fitting` each variant that a field does not fit.
    fn visit_fields(
        &mut self,
        fields: &mut Map<String, Value>,
        variants: &[Variant],
        fitting: &mut Vec<Variant>,
    ) {
        let outline = self.outline;
        if matches!(self.purpose, Purpose::Mend | Purpose::ReadAnswer) {
            outline.respell(variants, fields);
        }
        fields.retain(|name, field| {
            if self.is_done() || !variants.iter().any(|variant| outline.knows(variant, name)) {
                return true;
            }
            let field_variants = outline.known_property(variants, name);
            if self.is_left_out(variants, name, field, &field_variants) {
                return false;
            }
            let problems_before = self.problems.len();
            let mut fits = self.at(prefix(name, 64), |walk| walk.visit(field, &field_variants));
            if let Some(problem) = self.problems.get_mut(problems_before)
                && self.purpose == Purpose::Mend
                && is_placeholder(field)
                && !variants.iter().any(|variant| outline.requires(variant, name))
            {
                let _ = write!(problem, " (if you have no value for it, {WAY_OUT})");
            }
            fits.sort_unstable();
            fitting.retain(|variant| {
                !outline.knows(variant, name)
                    || overlap(&fits, &self.outline.property([variant], name))
            });
            true
        });
        fitting.retain(|variant| {
            fields.iter().all(|(name, field)| outline.allows(variant, name, field))
        });
        self.visit_unlisted(fields, if fitting.is_empty() { variants } else { fitting });
    }

    /// A closed object refuses a property that it does not list. One that is `null` says nothing, and is dropped.
    fn visit_unlisted(&mut self, fields: &mut Map<String, Value>, variants: &[Variant]) {
        let outline = self.outline;
        let is_closed =
            !variants.is_empty() && variants.iter().all(|variant| outline.is_closed(variant));
        if !is_closed || !matches!(self.purpose, Purpose::Check | Purpose::Mend) {
            return;
        }
        fields.retain(|name, field| {
            let is_listed = variants.iter().any(|variant| outline.lists(variant, name));
            let is_dropped = !is_listed && field.is_null() && self.purpose == Purpose::Mend;
            if !is_listed && !is_dropped && !self.is_done() {
                let problem = self.refusal_of(name, variants);
                self.at(prefix(name, 64), |walk| walk.add_problem(&problem));
            }
            !is_dropped
        });
    }

    fn visit_items(
        &mut self,
        items: &mut [Value],
        variants: &[Variant],
        fitting: &mut Vec<Variant>,
    ) {
        let nodes = variants.iter().flat_map(|variant| self.outline.nodes(variant));
        let tuple_length = match nodes.map(|node| node.first_items.len()).max() {
            Some(length) => length,
            // The schema says nothing of this list, so only the loose form has rules for its items.
            None if self.purpose == Purpose::LooseForm => 0,
            None => return,
        };
        let mut item_variants = Vec::new();
        for (index, item) in items.iter_mut().enumerate() {
            if self.is_done() {
                break;
            }
            if index <= tuple_length {
                item_variants = self.outline.item(variants, index);
            }
            let mut fits = self.at(index, |walk| walk.visit(item, &item_variants));
            fits.sort_unstable();
            fitting.retain(|variant| overlap(&fits, &self.outline.item([variant], index)));
        }
    }

    /// Does `work` one step further down.
    fn at<T>(&mut self, step: impl Display, work: impl FnOnce(&mut Self) -> T) -> T {
        let parent_length = self.path.len();
        let _ = write!(self.path, "/{step}");
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        self.path.truncate(parent_length);
        outcome
    }

    fn is_done(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS || self.depth >= MAX_DEPTH
    }

    /// What a refused string spells, `30` for `30.0`, or `{}` for `[]`, if the schema asks for that type here.
    fn reading_of(&self, value: &Value, variants: &[Variant]) -> Option<Value> {
        if self.purpose != Purpose::Mend {
            return None;
        }
        if value.is_f64() {
            let names = |variant, name: &str| {
                self.outline.nodes(variant).any(|node| node.types.iter().any(|own| own == name))
            };
            let takes_any_type =
                |variant| self.outline.nodes(variant).all(|node| node.types.is_empty());
            let wants_integer = variants.iter().any(|variant| names(variant, "integer"))
                && !variants
                    .iter()
                    .any(|variant| names(variant, "number") || takes_any_type(variant));
            return exact_integer(&value.to_string()).filter(|_| wants_integer).map(Value::from);
        }
        let takes_a_list =
            || variants.iter().any(|variant| self.outline.has_type_of(variant, value));
        let candidates = match value {
            Value::String(text) if !self.accepts(variants, value) => readings(text, &self.limit),
            // PHP writes an empty object as an empty list.
            Value::Array(items) if items.is_empty() && !takes_a_list() => vec![Map::new().into()],
            _ => return None,
        };
        candidates.into_iter().find(|reading| {
            let is_named =
                |node: &Node| node.names_type_of(reading) || node.choices.contains(reading);
            variants.iter().any(|variant| {
                self.outline.nodes(variant).any(is_named)
                    && self
                        .outline
                        .nodes(variant)
                        .all(|node| node.types.is_empty() || is_named(node))
            })
        })
    }

    /// Whether the field is a `null` that only stands for "left out".
    fn is_left_out(
        &self,
        variants: &[Variant],
        name: &str,
        field: &Value,
        field_variants: &[Variant],
    ) -> bool {
        let is_null = match self.purpose {
            Purpose::Mend => field.is_null() || field == "null",
            Purpose::ReadAnswer => field.is_null(),
            _ => false,
        };
        is_null
            && variants.iter().any(|variant| self.outline.lists(variant, name))
            && !variants.iter().all(|variant| self.outline.requires(variant, name))
            && !self.accepts(field_variants, field)
            && !self.accepts(field_variants, &Value::Null)
    }

    /// Whether `value` keeps the own rules of some variant. Its parts are not looked at.
    fn accepts(&self, variants: &[Variant], value: &Value) -> bool {
        variants.iter().any(|variant| {
            let mut rules = self.outline.nodes(variant).filter_map(|node| node.own_rules.as_ref());
            rules.all(|rules| rules.is_valid(value))
        })
    }
}

/// Whether a part that `fits` these sorted variants has one of the `wanted` ones. The empty variant is where the
/// outline has lost track, and allows anything.
fn overlap(fits: &[Variant], wanted: &[Variant]) -> bool {
    fits.first().is_some_and(Vec::is_empty)
        || wanted.iter().any(|variant| fits.binary_search(variant).is_ok())
}
