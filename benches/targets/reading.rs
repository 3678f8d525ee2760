//! Whether reading an answer, and mending or refusing an argument, cost no more per byte as the input grows.

use std::hint::black_box;
use std::time::Duration;

use aist_client::{Task, Tool, ToolContext};
use cpu_time::ProcessTime;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::report::{Bound, Report, median};

const SAMPLES: usize = 21;
const SAMPLE_TIME: Duration = Duration::from_millis(20);

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "lowercase")]
#[expect(dead_code, reason = "the type is here for its schema")]
enum Filter {
    And { args: Vec<Filter> },
    Or { args: Vec<Filter> },
    Not { arg: Box<Filter> },
    Eq { value: i64 },
}

#[derive(Deserialize)]
struct Review {
    approved: bool,
}

/// Work to time, and the size of its input in bytes.
type Case = (Box<dyn Fn()>, usize);

pub(crate) fn measure(report: &mut Report) {
    let leaf = |value| json!({ "op": "eq", "value": value });
    let deep = |scale| {
        (0..6 * scale).fold(leaf(json!("many")), |arg, _| json!({ "op": "not", "arg": arg }))
    };
    let wide = |scale: usize| {
        let args = std::iter::repeat_n(leaf(json!(1)), 100 * scale).chain([leaf(json!("many"))]);
        json!({ "op": "and", "args": args.collect::<Vec<_>>() })
    };
    compare(report, "reading a brace-heavy answer", 1.25, &[1, 10].map(answer));
    compare(report, "refusing a deep argument", 1.25, &[1, 10].map(deep).map(refusal));
    compare(report, "refusing a wide argument", 1.25, &[1, 10].map(wide).map(refusal));
    // An object's keys are kept sorted, so each costs a little more in a larger object.
    compare(report, "mending respelled properties", 1.5, &[100, 1000].map(respelling));
}

/// Every property is required and respelled, in a variant of a union.
fn respelling(count: usize) -> Case {
    let names: Vec<_> = (0..count).map(|number| format!("field_{number:04}")).collect();
    let properties: Value = names.iter().map(|name| (name, json!({}))).collect();
    let variant = json!({ "properties": properties, "required": names });
    let schema = json!({ "anyOf": [variant, { "required": ["other"] }] });
    let tool = Tool::new("fill", "", schema, |_: Value| async {});
    let arguments: Value = names.iter().map(|name| (name.to_uppercase(), 1)).collect();
    let size = arguments.to_string().len();
    let mend = move || {
        let output = tool.call(black_box(arguments.clone()), ToolContext::new()).now_or_never();
        assert!(!output.unwrap().unwrap().is_error());
    };
    (Box::new(mend), size)
}

fn answer(scale: usize) -> Case {
    let code = r#"fn f() { if x[0] { g({"a": [1, {}]}, "{") } } {{{ [[x]] "#.repeat(70 * scale);
    let text = code + r#"{"approved": true}"#;
    let turn = json!({ "output": [{ "type": "text", "text": text }] });
    let task = json!({ "uuid": "t", "status": "completed", "turn": turn });
    let task = Task::deserialize(task).unwrap();
    (Box::new(move || assert!(task.json::<Review>().unwrap().approved)), text.len())
}

fn refusal(arguments: Value) -> Case {
    let tool = Tool::typed("find", "", |_: Filter| async {});
    let size = arguments.to_string().len();
    let refuse = move || {
        let output = tool.call(black_box(arguments.clone()), ToolContext::new()).now_or_never();
        assert!(output.unwrap().unwrap().text().contains("value: "));
    };
    (Box::new(refuse), size)
}

fn compare(report: &mut Report, name: &str, limit: f64, cases: &[Case; 2]) {
    let samples = [(); SAMPLES].map(|()| cases.each_ref().map(nanos_per_byte));
    let [usual, large] = [0, 1].map(|case| median(samples.map(|sample| sample[case])));
    println!("{name}: {usual:.0} ns/B at {} B, {large:.0} ns/B at {} B", cases[0].1, cases[1].1);
    let ratio = median(samples.map(|[usual, large]| large / usual));
    report.at_most(
        &format!("{name}, per byte at ten times the size"),
        ratio,
        Bound { goal: 1.5, limit },
        "x",
    );
}

fn nanos_per_byte((work, size): &Case) -> f64 {
    let started = ProcessTime::now();
    let mut bytes = 0;
    while started.elapsed() < SAMPLE_TIME {
        work();
        bytes += u32::try_from(*size).unwrap();
    }
    started.elapsed().as_secs_f64() * 1e9 / f64::from(bytes)
}
