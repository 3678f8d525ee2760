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

/// A model that makes so many different calls in one round, and then the same ones again.
struct Insistent(usize);

impl Provider for Insistent {
    async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
        let round = request.iteration;
        let call = |day| {
            ToolCall::new(format!("{round}-{day}"), "book", json!({ "city": "Omsk", "day": day }))
        };
        let calls = (0..if round <= 2 { self.0 } else { 0 }).map(call);
        Ok(Completion::new(Message::assistant("").with_tool_calls(calls)))
    }
}

pub(crate) async fn measure(report: &mut Report) -> anyhow::Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..SAMPLES {
        pairs.push((millis_for(100).await?, millis_for(1000).await?));
    }
    println!(
        "calls that fail and are repeated: {:.1} ms for 100, {:.1} ms for 1,000",
        median(pairs.iter().map(|pair| pair.0)),
        median(pairs.iter().map(|pair| pair.1)),
    );
    let ratio = median(pairs.iter().map(|(few, many)| many / few));
    report.at_most("CPU for 1,000 repeats against 100", ratio, Bound::at(15.0), "x");
    Ok(())
}

async fn millis_for(calls: usize) -> anyhow::Result<f64> {
    let fails = |_: Weather| async { HandlerResult::<()>::Err("the line broke".into()) };
    let options = ChatOptions::new().tools([Tool::typed("book", "", fails)]);
    let started = ProcessTime::now();
    let reply = execute(&Insistent(calls), &mut Conversation::new(), options).await?;
    let took = started.elapsed();
    ensure!(reply.report().calls_in_doubt().count() == calls, "a repeat was taken for a new call");
    Ok(took.as_secs_f64() * 1e3)
}
