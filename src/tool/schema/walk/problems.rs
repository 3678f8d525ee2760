//! Puts the problems that a walk finds into words for the model. No text quotes a value.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::placeholders::WAY_OUT;
use super::{MAX_PROBLEMS, Purpose, SchemaWalk};
use crate::text::excerpt;
use crate::tool::schema::outline::Variant;

impl SchemaWalk<'_> {
    /// What the model is told of a property that `variants` do not list.
    pub(super) fn refusal_of(&self, key: &str, variants: &[Variant]) -> String {
        let listed: BTreeSet<_> = self.outline.listed(variants).collect();
        let is_of_other_variant = self.purpose == Purpose::Mend
            && self.depth == 0
            && self.name_at_root(key).is_some_and(|name| !listed.contains(name));
        let problem = if is_of_other_variant {
            &format!("it belongs to another variant, so {WAY_OUT}")
        } else {
            "it is not allowed here"
        };
        match Vec::from_iter(listed).as_slice() {
            [] => format!("{problem}; there are no properties"),
            names => format!("{problem}; the properties are: {}", names.join(", ")),
        }
    }

    /// Adds the rules that `value` itself breaks.
    pub(super) fn report(&mut self, value: &Value, variants: &[Variant]) {
        let outline = self.outline;
        let only_bounds = self.purpose == Purpose::ReadAnswer;
        let broken_rules = |variant| {
            let rules = outline.nodes(variant).filter_map(|node| node.own_rules.as_ref());
            let errors = rules.flat_map(|rules| rules.iter_errors(value));
            errors
                .filter(move |error| !only_bounds || is_bound(error))
                .map(|error| error.masked().to_string())
        };
        let problems: Vec<String> = match variants {
            _ if only_bounds
                && variants.iter().any(|variant| broken_rules(variant).next().is_none()) =>
            {
                return;
            }
            [] if only_bounds => return,
            [] => vec!["it is not allowed here".into()],
            [only] => broken_rules(only).take(MAX_PROBLEMS).collect(),
            several => {
                let mut firsts: Vec<_> =
                    several.iter().filter_map(|variant| broken_rules(variant).next()).collect();
                firsts.sort();
                firsts.dedup();
                vec![firsts.join(", or ")]
            }
        };
        for problem in problems {
            self.add_problem(&problem);
        }
    }

    pub(super) fn add_problem(&mut self, problem: &str) {
        let place = self.path.strip_prefix('/').map(|path| format!("{path}: ")).unwrap_or_default();
        self.problems.push(place.replace(char::is_control, " ") + &excerpt(problem));
        self.problems.truncate(MAX_PROBLEMS);
    }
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
