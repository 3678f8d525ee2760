//! The manual's recipes that touch a side effect repeat none. Each file here is one, word for word.

use aist_client::testing::Script;
use aist_client::{CancellationToken, Tool};
use serde_json::{Value, json};

use super::store::*;
use crate::support::*;

#[test]
fn the_manual_has_exactly_these_recipes() {
    for (page, recipe) in [
        (include_str!("../../../../docs/tools.md"), include_str!("idempotent.rs")),
        (include_str!("../../../../docs/tools.md"), include_str!("once_per_order.rs")),
        (include_str!("../../../../docs/operating.md"), include_str!("approve.rs")),
        (include_str!("../../../../docs/recipes.md"), include_str!("start_or_resume.rs")),
        (include_str!("../../../../docs/recipes.md"), include_str!("wrap_up.rs")),
        (include_str!("../../../../docs/report.md"), include_str!("keep_accounts.rs")),
    ] {
        assert!(page.contains(recipe), "{recipe}");
    }
}

mod idempotent {
    use std::sync::Mutex;

    use super::*;

    include!("idempotent.rs");

    /// The order and the key of each request.
    static REQUESTS: Mutex<Vec<(u32, String)>> = Mutex::new(Vec::new());

    fn keys_sent(order: u32) -> Vec<String> {
        let requests = REQUESTS.lock().unwrap();
        requests.iter().filter(|(own, _)| *own == order).map(|(_, key)| key.clone()).collect()
    }

    /// The first confirmation of an order never arrives.
    async fn bank_refund(key: &str, order: u32, _reason: &str) -> std::io::Result<String> {
        REQUESTS.lock().unwrap().push((order, key.into()));
        if keys_sent(order).len() == 1 { std::future::pending().await } else { Ok("paid".into()) }
    }

    #[tokio::test]
    async fn the_bank_sees_one_key_after_a_crash() {
        let store = Store::sqlite();
        let script = Script::new().call("refund", json!({ "order": 1, "reason": "late" }));
        let (_service, client) = store.start(script).await;
        tokio::select! {
            outcome = client.run_task(request(), keyed(&refund_tool())) => panic!("{outcome:?}"),
            () = until(|| !keys_sent(1).is_empty()) => {}
        }
        client.run_task(request(), keyed(&refund_tool())).await.unwrap();
        let [first, second] = keys_sent(1).try_into().unwrap();
        assert_eq!(first, second);
    }

    #[tokio::test]
    async fn a_reworded_repeat_is_refused_and_the_exact_one_finishes_the_payment() {
        let calls = ["damaged", "it was damaged", "damaged"]
            .map(|reason| json!({ "order": 2, "reason": reason }));
        let script =
            calls.into_iter().fold(Script::new(), |script, call| script.call("refund", call));
        let (service, client) = fake(script).await;
        client.run_task(request(), options().tools([refund_tool().timeout(TICK)])).await.unwrap();
        let [first, second] = keys_sent(2).try_into().unwrap();
        assert_eq!((first, service.tasks()[0].outputs()[2].text()), (second, "paid"));
    }
}

mod once_per_order {
    use std::sync::Mutex;

    use super::*;

    include!("once_per_order.rs");

    /// The key and the amount of each payment.
    static PAYMENTS: Mutex<Vec<(String, u32)>> = Mutex::new(Vec::new());

    /// Drops a payment whose key it has seen. For 1 cent it pays and then hangs, and for 2 it pays and fails.
    async fn bank_refund(key: &str, cents: u32) -> std::io::Result<String> {
        {
            let mut payments = PAYMENTS.lock().unwrap();
            if !payments.iter().any(|(seen, _)| seen == key) {
                payments.push((key.into(), cents));
            }
        }
        match cents {
            1 => std::future::pending().await,
            2 => Err(std::io::Error::other("the line broke")),
            _ => Ok("paid".into()),
        }
    }

    #[tokio::test]
    async fn an_order_is_paid_once_through_a_cancel_a_failure_an_erasure_and_other_amounts() {
        let store = Store::sqlite();
        let script = Script::new().then(|task| {
            Script::new().call("refund", serde_json::from_str::<Value>(&task.question()).unwrap())
        });
        let (_service, client) = store.start(script).await;
        let ask = |key: &str, order: u32, cents: u32| {
            let question = json!({ "order": order, "cents": cents }).to_string();
            let request = aist_client::TaskRequest::new(1, [aist_client::text_input(question)]);
            client.run_task(request, options().key(key).tools([refund_tool()]))
        };

        tokio::select! {
            outcome = ask("customer/0", 7, 1) => panic!("{outcome:?}"),
            () = until(|| !PAYMENTS.lock().unwrap().is_empty()) => {}
        }
        client.wait_for_cleanup().await;
        client.cancel_runs("customer/").await.unwrap();
        assert_kind!(ask("customer/1", 7, 2).await.unwrap_err(), Handler { .. });
        store.open().await.erase("customer/").await.unwrap();
        ask("customer/2", 7, 300).await.unwrap();
        ask("customer/3", 8, 400).await.unwrap();

        let expected = [("refund-order-7".into(), 1), ("refund-order-8".into(), 400)];
        assert_eq!(*PAYMENTS.lock().unwrap(), expected);
    }
}

mod approve {
    use aist_client::journal::Journal;
    use aist_client::testing::FakeService;
    use aist_client::{Resolution, Verdict};

    use super::*;
    use crate::support::bank::{Try, paying_tool};

    include!("approve.rs");

    /// Every task calls `work`, even one that is told that it was done. A later task repeats its question.
    async fn deferred(store: &Store) -> (FakeService, Client, Journal, DeferredCall) {
        let script =
            Script::new().call("work", json!({})).then(|task| Script::new().reply(task.question()));
        let (service, client) = store.start(script).await;
        let journal = store.open().await;
        let options = deferring(work_tool().0).key("customer-7/0");
        client.run_task(request(), options).await.unwrap();
        let call = journal.deferred_calls().await.unwrap().remove(0);
        (service, client, journal, call)
    }

    #[tokio::test]
    async fn neither_the_model_nor_a_second_delivery_pays_again_and_an_erasure_leaves_nothing() {
        let store = Store::sqlite();
        let (service, client, journal, call) = deferred(&store).await;
        let (tool, runs) = work_tool();
        let with_tools = options().tools([tool]);
        for _ in 0..2 {
            let news = approve(&client, with_tools.clone(), &call, Vec::new()).await;
            assert_eq!(news.unwrap().text(), "Approved, and done: run 1");
        }
        assert_eq!((runs.entries().len(), service.tasks().len()), (1, 2));

        assert_eq!(journal.erase("customer-7/").await.unwrap(), 2);
        assert!(!json!(journal.list_runs(None, 9).await.unwrap()).to_string().contains("run 1"));
        approve(&client, with_tools, &call, Vec::new()).await.unwrap_err();
        assert_eq!((runs.entries().len(), service.tasks().len()), (1, 2));
    }

    #[tokio::test]
    async fn nothing_is_paid_or_told_after_a_cancel() {
        let store = Store::sqlite();
        let (service, client, _, call) = deferred(&store).await;
        let (tool, runs) = work_tool();
        client.cancel_runs("customer-7/").await.unwrap();
        let error = approve(&client, deferring(tool), &call, Vec::new()).await.unwrap_err();
        assert_kind!(error, AlreadyDecided { .. });
        assert_eq!((runs.entries().len(), service.tasks().len()), (0, 1));
    }

    #[tokio::test]
    async fn a_call_in_doubt_is_told_only_once_it_is_settled() {
        let store = Store::sqlite();
        let (service, client, journal, call) = deferred(&store).await;
        let (tool, tries) = paying_tool(&[Try::TimesOut]);
        let error = approve(&client, deferring(tool.clone()), &call, Vec::new()).await.unwrap_err();
        assert_kind!(error, OutcomeUnknown { .. });
        assert_eq!(service.tasks().len(), 1);

        journal.resolve_call(&tries.entries()[0], Resolution::happened("paid")).await.unwrap();
        let news = approve(&client, deferring(tool), &call, Vec::new()).await.unwrap();
        assert_eq!(news.text(), "Approved, and done: paid");
        assert_eq!(tries.entries().len(), 1);
    }

    #[tokio::test]
    async fn a_refusal_is_not_told_as_done() {
        let store = Store::sqlite();
        let (_service, client, _, call) = deferred(&store).await;
        let (tool, runs) = work_tool();
        let closed = deferring(tool).guard(|_, _| async { Ok(Verdict::refuse("it is closed")) });
        let news = approve(&client, closed, &call, Vec::new()).await.unwrap();
        assert_eq!(news.text(), "Approved, but it ended in an error: it is closed");
        assert!(runs.entries().is_empty());
    }
}

mod start_or_resume {
    use super::*;

    include!("start_or_resume.rs");

    #[tokio::test]
    async fn a_deploy_between_two_rounds_repeats_no_call_and_hides_no_doubt() {
        let (service, client) = fake(two_rounds()).await;
        let folder = tempfile::tempdir().unwrap();
        let deploy = CancellationToken::new();
        let (runs, alerts) = (Log::new(), Log::new());
        let file = folder.path().join("task");
        let stop = deploy.clone();
        let log = runs.clone();
        let options = options().tools([Tool::new("work", "", None, move |arguments: Value| {
            log.push(arguments);
            stop.cancel();
            async { aist_client::ToolOutput::in_doubt("the bank is silent") }
        })]);
        let first = options.clone().detach_token(deploy);
        let alert = |call: &ReportedCall| alerts.push(call.arguments.clone());
        let error = start_or_resume(&client, request(), first, file.clone(), alert).await;
        assert_kind!(error.unwrap_err(), Detached { .. });
        assert_eq!(alerts.entries(), [r#"{"n":1}"#]);
        start_or_resume(&client, request(), options, file, alert).await.unwrap();
        assert_eq!(alerts.entries(), [r#"{"n":1}"#, r#"{"n":2}"#]);
        assert_eq!(
            (runs.entries(), service.tasks().len()),
            (vec![json!({ "n": 1 }), json!({ "n": 2 })], 1)
        );
    }
}

mod wrap_up {
    use aist_client::{ToolCall, ToolOutcome, ToolOutput};

    use super::*;

    include!("wrap_up.rs");

    /// An empty text stands for a mail server that is down.
    async fn send_to_customer(text: &str) -> std::io::Result<()> {
        tokio::task::yield_now().await;
        if text.is_empty() { Err(std::io::Error::other("no connection")) } else { Ok(()) }
    }

    /// A model that calls these tools in each round, but does what a refusal tells it.
    fn eager(tools: Vec<&'static str>) -> Script {
        Script::new().then(move |task| {
            let round = match task.last_output().map(ToolOutput::text) {
                Some("call send_reply now") => &vec!["send_reply"],
                Some("the reply is sent; call no more tools") => {
                    return Script::new().reply("Done.").cost(0.5);
                }
                _ => &tools,
            };
            let call = |(index, tool): (usize, &&str)| {
                let id = format!("{}-{index}", task.rounds.len());
                ToolCall::new(id, *tool, json!({ "text": "Hello" }))
            };
            let next = tools.clone();
            Script::new()
                .calls(round.iter().enumerate().map(call))
                .then(move |_| eager(next.clone()))
        })
    }

    fn successes(task: &aist_client::Task, tool: &str) -> usize {
        let calls = task.report().calls().iter();
        calls.filter(|call| call.tool == tool && call.outcome == ToolOutcome::Content).count()
    }

    #[tokio::test]
    async fn one_reply_is_sent_and_the_turn_is_kept_at_each_of_the_three_limits() {
        for (round, calls_run) in [
            (vec!["work"], 7),
            (vec!["work"; 7], 20),
            (vec!["work", "send_reply", "send_reply"], 1),
        ] {
            let (_service, client) = fake(eager(round)).await;
            let options = wrap_up(options().tools([work_tool().0]));
            let task = client.run_task(request(), options).await.unwrap();
            assert_eq!((successes(&task, "work"), successes(&task, "send_reply")), (calls_run, 1));
            assert_eq!((task.report().turns().len(), task.report().cost()), (1, Some(0.5)));
        }
    }

    #[tokio::test]
    async fn a_reply_that_failed_can_be_sent_again() {
        let reply = |script: Script, text| script.call("send_reply", json!({ "text": text }));
        let (_service, client) = fake(["", "Hello"].into_iter().fold(Script::new(), reply)).await;
        let options = wrap_up(options().report_faults_to_model(true));
        assert_eq!(successes(&client.run_task(request(), options).await.unwrap(), "send_reply"), 1);
    }
}

mod keep_accounts {
    use super::*;
    use crate::support::bank::{Try, paying_tool};

    include!("keep_accounts.rs");

    #[tokio::test]
    async fn turns_costs_and_doubts_add_up_over_a_run_that_finishes_and_one_that_fails() {
        let (service, client) = fake(one_call().cost(0.5)).await;
        let (tool, tries) = paying_tool(&[Try::TimesOut, Try::Fails]);
        let options = options().tools([tool]);
        let mut chat = Chat::default();
        assert_eq!(ask(&client, options.clone(), &mut chat, "Pay.").await.unwrap(), "done");
        ask(&client, options, &mut chat, "Again.").await.unwrap_err();

        assert_eq!(service.tasks()[1].request.turns, chat.history);
        assert_eq!((chat.history.len(), chat.spent, chat.to_check), (1, 0.5, tries.entries()));
        assert_mentions(chat.notes[0].text().unwrap(), &["work", "may have had its effect"]);
    }

    #[tokio::test]
    async fn a_refund_of_a_run_that_failed_is_told_until_a_turn_has_it() {
        const TOLD: &str = r#"work with {"order":7}: it succeeded. Result: receipt"#;
        // The model pays unless it has been told that it did, in this question or in a turn.
        let script = Script::new().then(|task| {
            let mut earlier = task.request.turns.iter().flat_map(Turn::input);
            let is_told = task.question().contains(TOLD)
                || earlier.any(|item| item.text().unwrap().contains(TOLD));
            let script = if is_told {
                Script::new()
            } else {
                Script::new().call("work", json!({ "order": 7 }))
            };
            match task.question().lines().last() {
                Some("Break.") => script.call("missing", json!({})),
                Some("Fail.") => script.fail("out of credit"),
                _ => script.reply("done"),
            }
        });
        let (service, client) = fake(script).await;
        let (tool, tries) = paying_tool(&[]);
        let mut chat = Chat::default();
        for question in ["Break.", "Fail.", "Answer.", "Answer."] {
            let answer = ask(&client, options().tools([tool.clone()]), &mut chat, question).await;
            assert_eq!(answer.is_ok(), question == "Answer.");
        }
        assert_eq!(tries.entries().len(), 1);
        assert_eq!(service.tasks()[3].question(), "Answer.");
    }

    #[tokio::test]
    async fn the_user_gets_the_answer_of_a_task_that_completed_as_its_run_stopped() {
        let (_service, client) = fake(one_call().cost(0.5)).await;
        let options = stopping_after_a_round(options().tools([work_tool().0]));
        let mut chat = Chat::default();
        assert_eq!(ask(&client, options, &mut chat, "Pay.").await.unwrap(), "done");
        assert_eq!((chat.history.len(), chat.notes.len(), chat.spent), (1, 0, 0.5));
    }
}
