//! `chat::execute`: ask, run the calls, ask again.

use aist_client::chat::{ChatOptions, ChatRequest, Completion, Message, Provider, Usage, execute};
use aist_client::{HandlerResult, Tool, ToolCall, ToolContext, Verdict};
use serde_json::{Value, json};

use crate::support::chat::*;
use crate::support::*;

#[tokio::test]
async fn a_round_trip_sends_exactly_this_and_sums_the_usage() {
    let mut first = asks(&[call("c1", "work", "{\"n\": 1}")]);
    let mut second = says("Done.");
    first["usage"] = json!({ "prompt_tokens": 10, "completion_tokens": 2 });
    second["usage"] = json!({ "prompt_tokens": 20, "completion_tokens": 3, "total_tokens": 23 });
    let (server, provider) = model([first, second]).await;
    let mut conversation = hello();

    let reply = execute(&provider, &mut conversation, ChatOptions::new().tools([work_tool().0]))
        .await
        .unwrap();

    assert_eq!(
        (reply.message.text().as_str(), reply.finish_reason.as_deref()),
        ("Done.", Some("stop"))
    );
    assert_eq!(reply.usage, Some(Usage::new(30, 5)));
    let function =
        json!({ "name": "work", "description": "Works.", "parameters": { "type": "object" } });
    let expected = json!({
        "model": "m", "stream": false,
        "tools": [{ "type": "function", "function": function }],
        "messages": [
            { "role": "user", "content": "Hello" },
            { "role": "assistant", "content": null, "tool_calls": [call("c1", "work", "{\"n\": 1}")] },
            { "role": "tool", "tool_call_id": "c1", "content": "run 1" },
        ],
    });
    assert_eq!(sent(&server).await[1], expected);
    assert_eq!(conversation.messages().last(), Some(&reply.message));
}

#[tokio::test]
async fn it_asks_at_most_max_iterations_times() {
    for (options, limit) in [(ChatOptions::new(), 10), (ChatOptions::new().max_iterations(2), 2)] {
        let (server, provider) = model([asks(&[call("c1", "work", "{}")])]).await;
        let mut conversation = hello();
        let error = execute(&provider, &mut conversation, options.tools([work_tool().0]))
            .await
            .unwrap_err();
        assert_kind!(error, MaxIterations { .. });
        assert_mentions(error, &["stuck in a cycle"]);
        assert_eq!((sent(&server).await.len(), results(&conversation).len()), (limit, limit));
    }
}

#[tokio::test]
async fn unknown_tools_and_faults_are_read_by_the_model_unless_that_is_turned_off() {
    let fails = Tool::new("fails", "", None, |_: Value| async {
        HandlerResult::<()>::Err("disk full".into())
    });
    let options = ChatOptions::new().tools([fails]);
    for (name, told, ended) in
        [("ghost", "unknown_tool", "no handler"), ("fails", "handler_failed", "failed on call")]
    {
        let round = asks(&[call("c1", name, "{}")]);
        let (_server, provider) = model([round.clone(), says("Sorry."), round]).await;
        let mut conversation = hello();
        execute(&provider, &mut conversation, options.clone()).await.unwrap();
        assert_mentions(&results(&conversation)[0], &["\"error\"", told]);

        conversation.push(Message::user("Try again."));
        let strict = options.clone().report_faults_to_model(false);
        assert_mentions(execute(&provider, &mut conversation, strict).await.unwrap_err(), &[ended]);
        assert_eq!(results(&conversation).len(), 2);
    }
}

#[tokio::test]
async fn guards_state_and_events_work_as_in_a_task() {
    let (_server, provider) = model([asks(&[call("c1", "work", "{}")]), says("No.")]).await;
    let events = Log::new();
    let log = events.clone();
    let options = ChatOptions::new()
        .tools([work_tool().0])
        .state("closed")
        .on_event(move |event| log.push(format!("{event:?}")))
        .guard(|_, context: ToolContext| async move {
            Ok(Verdict::refuse(format!("{} {:?}", context.state::<&str>()?, context.task_uuid())))
        });
    let mut conversation = hello();
    execute(&provider, &mut conversation, options).await.unwrap();
    assert_eq!(results(&conversation), [r#"{"error":"closed None","reason":"refused"}"#]);
    assert_mentions(events.entries().concat(), &["ToolStarted", "Refused", "ResultsSent"]);
}

struct Scripted;

impl Provider for Scripted {
    async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
        let call = ToolCall::new("", request.tools.first().ok_or("no tools")?.name(), json!({}));
        Ok(Completion::new(match request.iteration {
            1 => Message::assistant("").with_tool_calls([call]),
            _ => Message::assistant(request.messages[2].text()),
        }))
    }
}

#[tokio::test]
async fn a_provider_of_ones_own_works_on_another_thread_and_its_error_is_the_source() {
    let options = ChatOptions::new().tools([work_tool().0]);
    let run = tokio::spawn(async move { execute(&Scripted, &mut hello(), options).await });
    let reply = run.await.unwrap().unwrap();
    assert_eq!((reply.message.text().as_str(), reply.usage), ("run 1", None));

    let error = execute(&Scripted, &mut hello(), ChatOptions::new()).await.unwrap_err();
    assert_kind!(error, Provider { .. });
    assert_mentions(with_causes(error), &["no tools"]);
}

#[tokio::test]
async fn a_boxed_provider_takes_a_handler_map_and_an_error_has_the_usage() {
    use aist_client::chat::BoxedProvider;

    let mut reply = asks(&[call("c", "ping", "{}")]);
    reply["usage"] = json!({ "prompt_tokens": 3, "completion_tokens": 1 });
    let (server, provider) = model([reply]).await;
    let provider = BoxedProvider::new(Box::new(std::sync::Arc::new(provider)));
    let options = ChatOptions::new()
        .client_tools([aist_client::ToolDefinition::new("ping", "", None)])
        .tools(aist_client::HandlerMap::new().on("ping", |(): ()| async { "pong" }));
    let mut conversation = hello();
    let error = execute(&provider, &mut conversation, options.max_iterations(2)).await.unwrap_err();
    assert_eq!(
        (error.usage().unwrap().total_tokens, results(&conversation)),
        (8, vec!["pong".into(); 2])
    );
    assert_eq!(sent(&server).await[0]["tools"][0]["function"]["name"], "ping");
}
