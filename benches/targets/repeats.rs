//! What the rule on repeats costs as the calls in doubt multiply.

use aist_client::chat::{
    ChatOptions, ChatRequest, Completion, Conversation, Message, Provider, execute,
};
use aist_client::{HandlerResult, Tool, ToolCall};
use anyhow::ensure;
use cpu_time::ProcessTime;
use serde_json::json;

use crate::report::{Bound, Report, median};
use crate::workload::Weather;

const SAMPLES: usize = 21;

/// What the model's second round has, after a first one whose calls all fail.
#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// The calls of the first round all differ, and each is repeated.
    ExactRepeats,
    /// All calls of both rounds are equal.
    EqualCalls,
    /// No two calls are equal.
    DifferentCalls,
}

/// A model that makes two rounds of so many calls.
struct Insistent(Pattern, usize);

impl Provider for Insistent {
    async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
        let Self(pattern, count) = *self;
        let round = request.iteration;
        let call = |index: usize| {
            let day = match pattern {
                Pattern::EqualCalls => 0,
                Pattern::DifferentCalls if round == 2 => count + index,
                _ => index,
            };
            ToolCall::new(format!("{round}-{index}"), "book", json!({ "city": "Omsk", "day": day }))
        };
        let calls = (0..if round <= 2 { count } else { 0 }).map(call);
        Ok(Completion::new(Message::assistant("").with_tool_calls(calls)))
    }
}

pub(crate) async fn measure(report: &mut Report) -> anyhow::Result<()> {
    for (pattern, name) in [
        (Pattern::ExactRepeats, "exact repeats"),
        (Pattern::EqualCalls, "equal calls"),
        (Pattern::DifferentCalls, "different calls"),
    ] {
        let mut pairs = Vec::new();
        for _ in 0..SAMPLES {
            pairs.push((millis_for(pattern, 200).await?, millis_for(pattern, 2000).await?));
        }
        println!(
            "{name} after as many calls in doubt: {:.1} ms for 200, {:.1} ms for 2,000",
            median(pairs.iter().map(|pair| pair.0)),
            median(pairs.iter().map(|pair| pair.1)),
        );
        let ratio = median(pairs.iter().map(|(few, many)| many / few));
        report.at_most(&format!("CPU for 2,000 {name} against 200"), ratio, Bound::at(15.0), "x");
    }
    Ok(())
}

async fn millis_for(pattern: Pattern, calls: usize) -> anyhow::Result<f64> {
    let fails = |_: Weather| async { HandlerResult::<()>::Err("the line broke".into()) };
    let options = ChatOptions::new().tools([Tool::typed("book", "", fails)]);
    let started = ProcessTime::now();
    let reply = execute(&Insistent(pattern, calls), &mut Conversation::new(), options).await?;
    let took = started.elapsed();
    let expected = if pattern == Pattern::DifferentCalls { 2 * calls } else { calls };
    ensure!(reply.report().calls_in_doubt().count() == expected, "a call was judged wrongly");
    Ok(took.as_secs_f64() * 1e3)
}
