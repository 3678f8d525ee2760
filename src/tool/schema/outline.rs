//! A schema's structure, laid out so that a value can be followed through it without backtracking.
//!
//! A *node* is one subschema. A *variant* is one way for a value to be valid: a set of nodes whose own rules must
//! all hold. A schema with no union has one variant. `{"minimum": 1, "anyOf": [A, B]}` has two: its own node
//! with that of `A`, and its own node with that of `B`.
//!
//! The outline does not follow every keyword. It takes `if` or `not` to allow anything, so a value that only
//! they refuse is left alone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::iter::once;
use std::ptr;

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use super::keywords::referenced;
use super::spelling::type_names;
use crate::text::letters;

/// With more variants than this in one place, the outline takes that place to allow anything.
const MAX_VARIANTS: usize = 1024;

/// The keywords that judge a value without a subschema.
const OWN_RULES: [&str; 18] = [
    "type",
    "enum",
    "const",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "required",
    "dependentRequired",
    "minProperties",
    "maxProperties",
];

pub(super) type NodeId = usize;
pub(super) type Variant = Vec<NodeId>;

pub(super) struct Outline {
    nodes: Vec<Node>,
    /// The variants of each node, with its references and unions written out.
    variants: Vec<Vec<Variant>>,
    /// Serde drops an unknown field in silence, so all objects of a derived schema are closed.
    pub(super) is_derived: bool,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) own_rules: Option<Validator>,
    /// The names in `type`. Empty if any type will do.
    pub(super) types: Vec<String>,
    /// The values in `const` or `enum`. Empty if any value will do.
    pub(super) choices: Vec<Value>,
    pub(super) required: BTreeSet<String>,
    pub(super) properties: HashMap<String, NodeId>,
    /// Every property that it names, also as required or under a condition.
    pub(super) listed: BTreeSet<String>,
    /// The listed properties by their [`letters`].
    pub(super) spellings: HashMap<String, Vec<String>>,
    /// Whether it has a rule for other properties, as a map does.
    pub(super) describes_others: bool,
    pub(super) forbids_others: bool,
    pub(super) has_unique_items: bool,
    default: Option<Value>,
    pattern_properties: Vec<(Validator, NodeId)>,
    other_properties: Option<NodeId>,
    pub(super) first_items: Vec<NodeId>,
    other_items: Option<NodeId>,
    /// One node of each list must hold too. A `$ref`, and each part of an `allOf`, is a list of one.
    unions: Vec<Vec<NodeId>>,
}

impl Node {
    pub(super) fn names_type_of(&self, value: &Value) -> bool {
        self.types.iter().any(|name| type_names(value).contains(&name.as_str()))
    }
}

impl Outline {
    pub(super) fn new(root: &Value, draft: Draft, is_derived: bool) -> Self {
        let mut reader = Reader { root, draft, queue: Vec::new(), ids: HashMap::new() };
        reader.id_of(root);
        let mut nodes = Vec::new();
        while let Some(schema) = reader.queue.get(nodes.len()) {
            nodes.push(reader.read(schema));
        }
        let mut known = HashMap::new();
        let variants = (0..nodes.len()).map(|id| expand(id, &nodes, &mut known)).collect();
        Self { nodes, variants, is_derived }
    }

    pub(super) fn root(&self) -> &[Variant] {
        self.variants_of(0)
    }

    pub(super) fn variants_of(&self, id: NodeId) -> &[Variant] {
        self.variants.get(id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn nodes<'a>(
        &'a self,
        variant: &'a Variant,
    ) -> impl Iterator<Item = &'a Node> + Clone {
        variant.iter().filter_map(|id| self.nodes.get(*id))
    }

    pub(super) fn has_type_of(&self, variant: &Variant, value: &Value) -> bool {
        // The validator takes `1.0` for an integer.
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let stand_in = if is_whole { &Value::from(0) } else { value };
        self.nodes(variant).all(|node| node.types.is_empty() || node.names_type_of(stand_in))
    }

    /// The node of the property `name`, and the `default` that it has or refers to.
    pub(super) fn default_of(&self, variant: &Variant, name: &str) -> Option<(NodeId, &Value)> {
        self.nodes(variant).filter_map(|node| node.properties.get(name)).find_map(|property| {
            let mut ids = once(property).chain(self.variants_of(*property).iter().flatten());
            let default = ids.find_map(|id| self.nodes.get(*id)?.default.as_ref())?;
            Some((*property, default))
        })
    }

    /// The variants of the property `name` of an object that has one of `variants`.
    pub(super) fn property<'f>(
        &self,
        variants: impl IntoIterator<Item = &'f Variant>,
        name: &str,
    ) -> Vec<Variant> {
        self.children(variants, |node| {
            let patterns = node.pattern_properties.iter();
            let matching = patterns.filter(|(pattern, _)| pattern.is_valid(&name.into()));
            let mut ids: Vec<_> = matching.map(|(_, id)| *id).collect();
            ids.extend(node.properties.get(name));
            if ids.is_empty() { Vec::from_iter(node.other_properties) } else { ids }
        })
    }

    /// The variants of the item at `index` of an array that has one of `variants`.
    pub(super) fn item<'f>(
        &self,
        variants: impl IntoIterator<Item = &'f Variant>,
        index: usize,
    ) -> Vec<Variant> {
        self.children(variants, |node| {
            Vec::from_iter(node.first_items.get(index).copied().or(node.other_items))
        })
    }

    fn children<'f>(
        &self,
        variants: impl IntoIterator<Item = &'f Variant>,
        ids_in: impl Fn(&Node) -> Vec<NodeId>,
    ) -> Vec<Variant> {
        either(variants.into_iter().flat_map(|variant| {
            let ids = self.nodes(variant).flat_map(&ids_in);
            ids.fold(anything(), |variants, id| both(&variants, self.variants_of(id)))
        }))
    }
}

fn expand(id: NodeId, nodes: &[Node], known: &mut HashMap<NodeId, Vec<Variant>>) -> Vec<Variant> {
    if let Some(variants) = known.get(&id) {
        return variants.clone();
    }
    // A reference back to this node allows anything, which ends the recursion.
    known.insert(id, anything());
    let mut variants = vec![vec![id]];
    for union in nodes.get(id).into_iter().flat_map(|node| &node.unions) {
        let branches = either(union.iter().flat_map(|branch| expand(*branch, nodes, known)));
        variants = both(&variants, &branches);
    }
    known.insert(id, variants.clone());
    variants
}

fn anything() -> Vec<Variant> {
    vec![Variant::new()]
}

/// Keeps the order of the schema, since a handler takes the first variant that fits.
fn either(variants: impl Iterator<Item = Variant>) -> Vec<Variant> {
    let mut variants: Vec<_> = variants.take(MAX_VARIANTS + 1).collect();
    if variants.len() > MAX_VARIANTS {
        return anything();
    }
    if variants.len() > 1 {
        let mut seen = HashSet::new();
        variants.retain(|variant| seen.insert(variant.clone()));
    }
    variants
}

fn both(left: &[Variant], right: &[Variant]) -> Vec<Variant> {
    let joined = |one: &Variant, other: &Variant| {
        let mut variant = [one.as_slice(), other].concat();
        variant.sort_unstable();
        variant.dedup();
        variant
    };
    either(left.iter().flat_map(|one| right.iter().map(move |other| joined(one, other))))
}

/// Numbers subschemas as it meets them, and makes a node of each.
struct Reader<'a> {
    root: &'a Value,
    draft: Draft,
    queue: Vec<&'a Value>,
    ids: HashMap<*const Value, NodeId>,
}

impl<'a> Reader<'a> {
    fn id_of(&mut self, schema: &'a Value) -> NodeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.queue.push(schema);
            self.queue.len() - 1
        })
    }

    fn ids_of(&mut self, list: &'a Value) -> Vec<NodeId> {
        list.as_array().into_iter().flatten().map(|schema| self.id_of(schema)).collect()
    }

    fn read(&mut self, schema: &'a Value) -> Node {
        let mut node = Node::default();
        let Some(keywords) = schema.as_object() else {
            // `false` is a union with no branch.
            node.unions.extend((schema == false).then(Vec::new));
            return node;
        };
        let own = keywords.iter().filter(|(keyword, _)| OWN_RULES.contains(&keyword.as_str()));
        let own: Map<_, _> = own.map(|(keyword, rule)| (keyword.clone(), rule.clone())).collect();
        node.own_rules = if own.is_empty() { None } else { self.compile(&own.into()) };
        for (keyword, value) in keywords {
            let entries = value.as_object().into_iter().flatten();
            match keyword.as_str() {
                "type" => node.types = names(value),
                "required" => node.required = names(value).into_iter().collect(),
                "const" => node.choices = vec![value.clone()],
                "enum" => node.choices = value.as_array().cloned().unwrap_or_default(),
                "properties" => {
                    node.properties
                        .extend(entries.map(|(name, of)| (name.clone(), self.id_of(of))));
                }
                "patternProperties" => {
                    node.pattern_properties.extend(entries.filter_map(|(text, of)| {
                        Some((self.compile(&json!({ "pattern": text }))?, self.id_of(of)))
                    }));
                }
                "additionalProperties" => node.other_properties = Some(self.id_of(value)),
                "uniqueItems" => node.has_unique_items = value == true,
                "default" => node.default = Some(value.clone()),
                "prefixItems" | "items" if value.is_array() => {
                    node.first_items = self.ids_of(value);
                }
                "items" => node.other_items = Some(self.id_of(value)),
                "additionalItems" if keywords.get("items").is_some_and(Value::is_array) => {
                    node.other_items = Some(self.id_of(value));
                }
                "anyOf" | "oneOf" => node.unions.push(self.ids_of(value)),
                "allOf" => node.unions.extend(self.ids_of(value).into_iter().map(|id| vec![id])),
                "$ref" => {
                    let target = referenced(self.root, value);
                    node.unions.extend(target.map(|target| vec![self.id_of(target)]));
                }
                _ => {}
            }
        }
        let others = ["additionalProperties", "unevaluatedProperties"].map(|rule| schema.get(rule));
        node.forbids_others = others.iter().flatten().any(|rule| *rule == false);
        node.describes_others = others.iter().flatten().any(|rule| *rule != false)
            || keywords.contains_key("patternProperties");
        node.listed = self.listed_in(schema);
        for name in &node.listed {
            node.spellings.entry(letters(name).collect()).or_default().push(name.clone());
        }
        node
    }

    /// The properties that `schema` names, and those that its conditions name.
    fn listed_in(&self, schema: &'a Value) -> BTreeSet<String> {
        let mut listed = BTreeSet::new();
        let mut seen = HashSet::new();
        let mut pending = vec![schema];
        while let Some(part) = pending.pop() {
            if !seen.insert(ptr::from_ref(part)) {
                continue;
            }
            let entries =
                |keyword| part.get(keyword).and_then(Value::as_object).into_iter().flatten();
            listed.extend(entries("properties").map(|(name, _)| name.clone()));
            listed.extend(part.get("required").map(names).unwrap_or_default());
            pending.extend(["if", "then", "else"].iter().filter_map(|keyword| part.get(keyword)));
            pending.extend(
                entries("dependentSchemas").chain(entries("dependencies")).map(|(_, of)| of),
            );
            // The schema's own references and unions are nodes, which list their properties themselves.
            if !ptr::eq(part, schema) {
                let unions =
                    ["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| part.get(keyword));
                pending.extend(unions.filter_map(Value::as_array).flatten());
                pending.extend(part.get("$ref").and_then(|target| referenced(self.root, target)));
            }
        }
        listed
    }

    fn compile(&self, rules: &Value) -> Option<Validator> {
        jsonschema::options().with_draft(self.draft).offline().build(rules).ok()
    }
}

/// One name, or a list of them.
fn names(value: &Value) -> Vec<String> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(Value::as_str).map(Into::into).collect()
}
