//! However `execute` ends, the conversation can be sent again, with the results that there were.

use std::time::Duration;

use aist_client::CancellationToken;
use aist_client::chat::{ChatOptions, execute};

use crate::support::chat::*;
use crate::support::*;

#[tokio::test]
async fn a_round_that_is_cut_short_leaves_no_call_without_a_result() {
    for ending in ["token", "timeout", "drop"] {
        let round =
            asks(&[call("a", "work", "{}"), call("b", "stuck", "{}"), call("c", "work", "{}")]);
        let (_server, provider) = model([round, says("Done.")]).await;
        let started = CancellationToken::new();
        let mut conversation = hello();
        let options = ChatOptions::new().tools([work_tool().0, stuck_tool("stuck", &started)]);
        match ending {
            "token" => {
                let run =
                    execute(&provider, &mut conversation, options.cancellation_token(started));
                assert_kind!(run.await.unwrap_err(), Cancelled { .. });
            }
            "timeout" => {
                let run = execute(&provider, &mut conversation, options.timeout(HOUR));
                let (outcome, ()) = tokio::join!(run, async {
                    started.cancelled().await;
                    tokio::time::pause();
                });
                tokio::time::resume();
                assert_kind!(outcome.unwrap_err(), Timeout { .. });
            }
            _ => drop(
                started.run_until_cancelled(execute(&provider, &mut conversation, options)).await,
            ),
        }
        let texts = results(&conversation);
        assert_eq!(texts[0], "run 1");
        assert!(texts[1..].iter().all(|text| text.contains("abandoned")), "{texts:?}");
        execute(&provider, &mut conversation, ChatOptions::new()).await.unwrap();
    }
}

#[tokio::test]
async fn a_later_call_that_finished_first_keeps_its_result() {
    let (_server, provider) =
        model([asks(&[call("a", "stuck", "{}"), call("b", "work", "{}")])]).await;
    let token = CancellationToken::new();
    let mut conversation = hello();
    let fire = token.clone();
    let options = ChatOptions::new()
        .tools([work_tool().0, stuck_tool("stuck", &CancellationToken::new())])
        .max_concurrent_calls(2)
        .cancellation_token(token)
        .on_event(move |event| {
            if matches!(event, aist_client::Event::ToolFinished { .. }) {
                fire.cancel();
            }
        });
    execute(&provider, &mut conversation, options).await.unwrap_err();
    assert_eq!(results(&conversation)[1], "run 1");
}

#[tokio::test]
async fn a_spent_deadline_sends_nothing() {
    let (server, provider) = model([says("Hi.")]).await;
    let error = execute(&provider, &mut hello(), ChatOptions::new().timeout(Duration::ZERO))
        .await
        .unwrap_err();
    assert_kind!(error, Timeout { .. });
    assert!(sent(&server).await.is_empty());
}
