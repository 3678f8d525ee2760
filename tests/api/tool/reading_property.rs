//! Over real argument types: however a value is spelled, the handler gets that value, and the call is a repeat.
//! A call with another value never is. One that only adds a blank is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use aist_client::chat::{ChatOptions, execute};
use aist_client::{Tool, ToolContext, ToolOutput};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::likeness::{Calls, Likeness, compare, typed};
use crate::support::chat::hello;
use crate::support::*;

trait Arguments:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema + Send + 'static
{
    /// Each field has few choices, so that two draws often differ in only one.
    fn draw(rng: &mut SmallRng) -> Self;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Line {
    unit_price: f64,
    #[serde(default)]
    gift_wrap: bool,
    free_text: Option<String>,
    /// The schema does not show this default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    label_list: Vec<String>,
}

/// The map always has the key `PATH`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct WithMap {
    #[serde(flatten)]
    line: Line,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Order {
    #[serde(rename = "orderId")]
    id: u32,
    /// `null` means no limit, and so is not the same as leaving it out.
    #[serde(default = "three")]
    retry_limit: Option<u8>,
    #[serde(default)]
    tag_set: BTreeSet<u8>,
    #[serde(default = "plain_line")]
    first_line: Line,
    #[serde(default)]
    more_lines: Vec<Line>,
    #[serde(default)]
    by_name: BTreeMap<String, Line>,
}

#[expect(clippy::unnecessary_wraps, reason = "serde needs the field's type")]
fn three() -> Option<u8> {
    Some(3)
}

fn plain_line() -> Line {
    Line { unit_price: 1.0, gift_wrap: false, free_text: None, label_list: Vec::new() }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Flattened<T> {
    user_id: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Nested<T> {
    next_step: Option<T>,
}

/// Declares the same enum in one of serde's forms.
macro_rules! action {
    ($name:ident $(, $($form:tt)+)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        $(#[serde($($form)+)])?
        enum $name {
            Partly { refund_id: u32, cent_count: u32, free_text: Option<String> },
            Wholly { refund_id: u32, #[serde(default)] gift_wrap: bool },
            Resend(Line),
        }

        impl Arguments for $name {
            fn draw(rng: &mut SmallRng) -> Self {
                let Line { gift_wrap, free_text, .. } = Line::draw(rng);
                let [refund_id, cent_count] = [(); 2].map(|()| rng.random_range(0..2));
                match rng.random_range(0..3) {
                    0 => Self::Partly { refund_id, cent_count, free_text },
                    1 => Self::Wholly { refund_id, gift_wrap },
                    _ => Self::Resend(Line::draw(rng)),
                }
            }
        }
    };
}

action!(External);
action!(Internal, tag = "action_kind");
action!(Adjacent, tag = "action_kind", content = "action_data");
action!(Untagged, untagged);

impl Arguments for Line {
    fn draw(rng: &mut SmallRng) -> Self {
        Self {
            unit_price: if rng.random_bool(0.8) { 1.0 } else { 2.5 },
            gift_wrap: rng.random_bool(0.2),
            free_text: rng.random_bool(0.2).then(|| "5".into()),
            label_list: Vec::new(),
        }
    }
}

impl Arguments for WithMap {
    fn draw(rng: &mut SmallRng) -> Self {
        let path = if rng.random_bool(0.8) { "/bin" } else { "/opt" };
        Self { line: Line::draw(rng), others: [("PATH".into(), path.into())].into() }
    }
}

impl Arguments for Order {
    fn draw(rng: &mut SmallRng) -> Self {
        let some_lines = |rng: &mut SmallRng| match rng.random_range(0..6) {
            0 | 1 => vec![Line::draw(rng), Line::draw(rng)],
            _ => Vec::new(),
        };
        let names = ["a_b", "aB"].map(String::from);
        Self {
            id: 7,
            retry_limit: *[three(), three(), None, Some(0)].choose(rng).unwrap(),
            tag_set: if rng.random() { [1, 2, 10].into() } else { BTreeSet::new() },
            first_line: Line::draw(rng),
            more_lines: some_lines(rng),
            by_name: names.into_iter().zip(some_lines(rng)).collect(),
        }
    }
}

impl<T: Arguments> Arguments for Flattened<T> {
    fn draw(rng: &mut SmallRng) -> Self {
        Self { user_id: rng.random_range(0..2), rest: T::draw(rng) }
    }
}

impl<T: Arguments> Arguments for Nested<T> {
    fn draw(rng: &mut SmallRng) -> Self {
        Self { next_step: rng.random_bool(0.9).then(|| T::draw(rng)) }
    }
}

/// What the property of this name is when it is left out, if it may be.
fn default_of(name: &str) -> Option<Value> {
    match name {
        "free_text" | "next_step" => Some(Value::Null),
        "gift_wrap" => Some(json!(false)),
        "retry_limit" => Some(json!(three())),
        "tag_set" | "more_lines" => Some(json!([])),
        "first_line" => Some(json!(plain_line())),
        "by_name" => Some(json!({})),
        _ => None,
    }
}

/// The same value, as a model might write it. `name` is the property that holds it.
fn respell(name: &str, value: &Value, rng: &mut SmallRng) -> Value {
    match value {
        Value::Object(lines) if name == "by_name" => {
            lines.iter().map(|(key, line)| (key.clone(), respell("", line, rng))).collect()
        }
        Value::Object(fields) => respell_struct(fields, rng).into(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| respell("", item, rng)).collect();
            if name == "tag_set" {
                items.shuffle(rng);
            }
            items.into()
        }
        Value::Number(number) => {
            let float = number.as_f64().unwrap();
            let shortest = float.to_string();
            let spellings = [json!(float), shortest.parse().unwrap(), json!(shortest)];
            spellings.choose(rng).unwrap().clone()
        }
        Value::Bool(flag) if rng.random() => json!(flag.to_string()),
        _ => value.clone(),
    }
}

fn respell_struct(fields: &Map<String, Value>, rng: &mut SmallRng) -> Map<String, Value> {
    let mut respelled = Map::new();
    for (name, field) in fields {
        let is_default = default_of(name).as_ref() == Some(field);
        let field = match rng.random_range(0..3) {
            0 if is_default => continue,
            1 if is_default && name != "retry_limit" => Value::Null,
            _ => respell(name, field, rng),
        };
        let names = [name.clone(), name.clone(), name.to_uppercase(), name.replace('_', "-")];
        respelled.insert(names.choose(rng).unwrap().clone(), field);
    }
    // A property that no type has, or one of another variant. A map would take it for data.
    let stray = *["remark", "cent_count"].choose(rng).unwrap();
    if rng.random_bool(0.3) && !fields.contains_key(stray) && !fields.contains_key("PATH") {
        respelled.insert(stray.into(), Value::Null);
    }
    respelled
}

/// Writes a blank in some of the places where `value` has nothing.
fn add_blanks(value: &mut Value, rng: &mut SmallRng) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| add_blanks(field, rng));
            if fields.get("free_text").is_some_and(Value::is_null) && rng.random() {
                fields.insert("free_text".into(), json!(""));
            }
            if fields.contains_key("unit_price") && rng.random() {
                fields.insert("label_list".into(), json!([]));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| add_blanks(item, rng)),
        _ => {}
    }
}

/// Every call is left in doubt, and the tool is idempotent. So each call runs, and a repeat has the earlier key.
async fn check_type<A: Arguments>() {
    let cases = std::env::var("PROPTEST_CASES").map_or(40, |count| count.parse().unwrap());
    for seed in 0..cases {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let drawn = [(); 3].map(|()| A::draw(rng));
        let values = [drawn.clone(), drawn].concat();
        let spellings: Vec<_> =
            values.iter().map(|value| respell("", &json!(value), rng)).collect();
        let context = format!("{}, seed {seed}: {}", std::any::type_name::<A>(), json!(spellings));

        let tries = Log::new();
        let log = tries.clone();
        let tool = Tool::typed("work", "", move |arguments: A, context: ToolContext| {
            log.push((arguments, context.idempotency_key().to_owned()));
            async { ToolOutput::in_doubt("no answer") }
        });
        let options = ChatOptions::new().tools([tool.idempotent()]);
        let reply = execute(&Calls(spellings), &mut hello(), options).await.unwrap();

        let (received, keys): (Vec<_>, Vec<_>) = tries.entries().into_iter().unzip();
        assert_eq!(received, values, "{context}\n{:?}", reply.report());
        for (value, key) in values.iter().zip(&keys) {
            for (other, other_key) in values.iter().zip(&keys) {
                assert_eq!(
                    value == other,
                    key == other_key,
                    "{value:?} and {other:?} in {context}"
                );
            }
        }

        let plain = json!(values[0]);
        let mut with_blanks = plain.clone();
        add_blanks(&mut with_blanks, rng);
        let expected = if with_blanks == plain { Likeness::Same } else { Likeness::Alike };
        let [first, second] = [plain, with_blanks].map(|call| respell("", &call, rng));
        assert_eq!(compare(&typed::<A>(), &first, &second).await, expected, "{first}, {second}");
    }
}

#[tokio::test]
async fn structs_with_defaults_options_sets_maps_and_renamed_fields() {
    check_type::<Line>().await;
    check_type::<WithMap>().await;
    check_type::<Nested<WithMap>>().await;
    check_type::<Order>().await;
    check_type::<Nested<Order>>().await;
    check_type::<Flattened<Order>>().await;
}

async fn check_enum<A: Arguments>() {
    check_type::<A>().await;
    check_type::<Nested<A>>().await;
    check_type::<Flattened<A>>().await;
}

#[tokio::test]
async fn externally_tagged_enums() {
    check_enum::<External>().await;
}

#[tokio::test]
async fn internally_tagged_enums() {
    check_enum::<Internal>().await;
}

#[tokio::test]
async fn adjacently_tagged_enums() {
    check_enum::<Adjacent>().await;
}

#[tokio::test]
async fn untagged_enums() {
    check_enum::<Untagged>().await;
}
