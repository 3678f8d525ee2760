//! Follows a refused value through its schema: mends what has one reading, and names the rest.
//!
//! Each part of the value is visited once, and the walk ends at the last problem that is shown. A
//! part is changed only if every form that could apply to it refuses it as it is.

use std::fmt::{Display, Write};
use std::slice;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

use super::outline::{Form, Node, Outline};
use super::spelling::{readings, type_names};
use crate::text::{exact_integer, excerpt, letters, prefix};

const MAX_PROBLEMS: usize = 10;
/// As deep as a reply can nest. JSON that is read out of a string could otherwise nest deeper
/// still.
const MAX_DEPTH: usize = 128;

/// What a walk does with what the schema refuses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Check,
    Mend,
    /// Reports only ranges, lengths and patterns. Serde has judged the rest, and knows more spellings than
    /// the schema does.
    CheckBounds,
}

/// One pass over a value and its schema.
pub(super) struct SchemaWalk<'a> {
    outline: &'a Outline,
    purpose: Purpose,
    path: String,
    depth: usize,
    problems: Vec<String>,
}

impl<'a> SchemaWalk<'a> {
    pub(super) fn new(outline: &'a Outline, purpose: Purpose) -> Self {
        Self { outline, purpose, path: String::new(), depth: 0, problems: Vec::new() }
    }

    /// Walks all of `value`, and returns the problems that remain.
    pub(super) fn over(mut self, value: &mut Value) -> Vec<String> {
        self.visit(value, self.outline.root());
        self.problems
    }

    fn visit(&mut self, value: &mut Value, forms: &[Form]) {
        if let Some(reading) = self.reading_of(value, forms) {
            *value = reading;
        }
        let forms = self.narrow(forms, value);
        let problems_before = self.problems.len();
        match value {
            Value::Object(fields) => self.visit_fields(fields, &forms),
            Value::Array(items) => self.visit_items(items, &forms),
            _ => {}
        }
        // If a union's tag was reported as wrong, the fields that each variant lacks are only
        // noise.
        let is_explained = forms.len() > 1 && self.problems.len() > problems_before;
        if !is_explained && !self.accepts(&forms, value) {
            self.report(value, &forms);
        }
    }

    fn visit_fields(&mut self, fields: &mut Map<String, Value>, forms: &[Form]) {
        fields.retain(|name, field| {
            if self.is_done() || forms.is_empty() {
                return true;
            }
            let name = self.property_meant(forms, name);
            let field_forms = self.outline.property(forms, name);
            let is_left_out = self.purpose == Purpose::Mend
                && (field.is_null() || field == "null")
                && self.is_optional(forms, name)
                && !self.accepts(&field_forms, field)
                && !self.accepts(&field_forms, &Value::Null);
            if !is_left_out {
                self.descend(prefix(name, 64), field, &field_forms);
            }
            !is_left_out
        });
    }

    /// An answer's keys may differ from its properties in letter case and separators.
    fn property_meant<'name>(&self, forms: &'name [Form], key: &'name String) -> &'name String
    where
        'a: 'name,
    {
        let nodes = || forms.iter().flat_map(|form| self.outline.nodes(form));
        if self.purpose != Purpose::CheckBounds
            || nodes().any(|node| node.properties.contains_key(key))
        {
            return key;
        }
        let mut names = nodes().flat_map(|node| node.properties.keys());
        names.find(|name| letters(name) == letters(key)).unwrap_or(key)
    }

    fn visit_items(&mut self, items: &mut [Value], forms: &[Form]) {
        let nodes = forms.iter().flat_map(|form| self.outline.nodes(form));
        let Some(tuple_length) = nodes.map(|node| node.first_items.len()).max() else { return };
        let mut item_forms = Vec::new();
        for (index, item) in items.iter_mut().enumerate() {
            if self.is_done() {
                break;
            }
            if index <= tuple_length {
                item_forms = self.outline.item(forms, index);
            }
            self.descend(index, item, &item_forms);
        }
    }

    fn descend(&mut self, step: impl Display, child: &mut Value, forms: &[Form]) {
        let parent_length = self.path.len();
        let _ = write!(self.path, "/{step}");
        self.depth += 1;
        self.visit(child, forms);
        self.depth -= 1;
        self.path.truncate(parent_length);
    }

    fn is_done(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS || self.depth >= MAX_DEPTH
    }

    /// What a refused string spells, `30` for `30.0`, or `{}` for `[]`, if the schema asks for that type here.
    fn reading_of(&self, value: &Value, forms: &[Form]) -> Option<Value> {
        if self.purpose != Purpose::Mend {
            return None;
        }
        if value.is_f64() {
            let names = |form, name: &str| {
                self.outline.nodes(form).any(|node| node.types.iter().any(|own| own == name))
            };
            let takes_any_type = |form| self.outline.nodes(form).all(|node| node.types.is_empty());
            let wants_integer = forms.iter().any(|form| names(form, "integer"))
                && !forms.iter().any(|form| names(form, "number") || takes_any_type(form));
            return exact_integer(&value.to_string()).filter(|_| wants_integer).map(Value::from);
        }
        let takes_a_list = || forms.iter().any(|form| self.has_type_of(form, value));
        let candidates = match value {
            Value::String(text) if !self.accepts(forms, value) => readings(text),
            // PHP writes an empty object as an empty list.
            Value::Array(items) if items.is_empty() && !takes_a_list() => vec![Map::new().into()],
            _ => return None,
        };
        candidates.into_iter().find(|reading| {
            let is_named =
                |node: &Node| names_type_of(node, reading) || node.choices.contains(reading);
            forms.iter().any(|form| {
                self.outline.nodes(form).any(is_named)
                    && self.outline.nodes(form).all(|node| node.types.is_empty() || is_named(node))
            })
        })
    }

    /// Keeps the forms that `value` could have after mending. If a test would leave none, the forms
    /// before it are kept, so that the problem is reported against the nearest ones.
    fn narrow(&self, forms: &[Form], value: &Value) -> Vec<Form> {
        let mut forms = forms.to_vec();
        for test in [Self::has_type_of, Self::has_tags_of, Self::has_fields_of] {
            if forms.len() < 2 || !forms.iter().any(|form| test(self, form, value)) {
                break;
            }
            forms.retain(|form| test(self, form, value));
        }
        forms
    }

    fn has_type_of(&self, form: &Form, value: &Value) -> bool {
        // The validator takes `1.0` for an integer.
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let stand_in = if is_whole { &Value::from(0) } else { value };
        self.outline.nodes(form).all(|node| node.types.is_empty() || names_type_of(node, stand_in))
    }

    /// A tag is a property with a fixed list of values.
    fn has_tags_of(&self, form: &Form, value: &Value) -> bool {
        let mut properties = self.outline.nodes(form).flat_map(|node| &node.properties);
        properties.all(|(name, id)| {
            let forms = self.outline.forms_of(*id);
            let has_choices = |form| self.outline.nodes(form).any(|node| !node.choices.is_empty());
            let tag = value.get(name).filter(|tag| !tag.is_null() && forms.iter().all(has_choices));
            tag.is_none_or(|tag| {
                self.accepts(forms, tag)
                    || self.reading_of(tag, forms).is_some_and(|tag| self.accepts(forms, &tag))
            })
        })
    }

    fn has_fields_of(&self, form: &Form, value: &Value) -> bool {
        let is_allowed =
            |name: &String| !self.outline.property(slice::from_ref(form), name).is_empty();
        value.as_object().is_none_or(|fields| {
            let mut required = self.outline.nodes(form).flat_map(|node| &node.required);
            required.all(|name| fields.contains_key(name))
                && fields.iter().all(|(name, field)| field.is_null() || is_allowed(name))
        })
    }

    fn is_optional(&self, forms: &[Form], name: &String) -> bool {
        forms.iter().any(|form| {
            self.outline.nodes(form).any(|node| node.properties.contains_key(name))
                && !self.outline.nodes(form).any(|node| node.required.contains(name))
        })
    }

    /// Whether `value` keeps the own rules of some form. Its parts are not looked at.
    fn accepts(&self, forms: &[Form], value: &Value) -> bool {
        forms.iter().any(|form| {
            let mut rules = self.outline.nodes(form).filter_map(|node| node.own_rules.as_ref());
            rules.all(|rules| rules.is_valid(value))
        })
    }

    fn report(&mut self, value: &Value, forms: &[Form]) {
        let outline = self.outline;
        let only_bounds = self.purpose == Purpose::CheckBounds;
        let broken_rules = |form| {
            let rules = outline.nodes(form).filter_map(|node| node.own_rules.as_ref());
            let errors = rules.flat_map(|rules| rules.iter_errors(value));
            errors
                .filter(move |error| !only_bounds || is_bound(error))
                .map(|error| error.masked().to_string())
        };
        let problems: Vec<String> = match forms {
            _ if only_bounds && forms.iter().any(|form| broken_rules(form).next().is_none()) => {
                return;
            }
            [] if only_bounds => return,
            [] => vec!["it is not allowed here".into()],
            [only] => broken_rules(only).take(MAX_PROBLEMS).collect(),
            several => {
                let mut firsts: Vec<_> =
                    several.iter().filter_map(|form| broken_rules(form).next()).collect();
                firsts.sort();
                firsts.dedup();
                vec![firsts.join(", or ")]
            }
        };
        let place = self.path.strip_prefix('/').map(|path| format!("{path}: ")).unwrap_or_default();
        let place = place.replace(char::is_control, " ");
        self.problems.extend(problems.iter().map(|problem| place.clone() + &excerpt(problem)));
        self.problems.truncate(MAX_PROBLEMS);
    }
}

fn names_type_of(node: &Node, value: &Value) -> bool {
    node.types.iter().any(|name| type_names(value).contains(&name.as_str()))
}

fn is_bound(error: &ValidationError<'_>) -> bool {
    use ValidationErrorKind as Kind;
    matches!(
        error.kind(),
        Kind::Minimum { .. }
            | Kind::Maximum { .. }
            | Kind::ExclusiveMinimum { .. }
            | Kind::ExclusiveMaximum { .. }
            | Kind::MultipleOf { .. }
            | Kind::MinLength { .. }
            | Kind::MaxLength { .. }
            | Kind::Pattern { .. }
            | Kind::MinItems { .. }
            | Kind::MaxItems { .. }
            | Kind::MinProperties { .. }
            | Kind::MaxProperties { .. }
    )
}
