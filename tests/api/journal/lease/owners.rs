//! A run has one owner at a time, and the next goes on where the last one left off.

use aist_client::journal::CallState;
use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, Event, Tool, ToolCall, ToolContext, Verdict};
use serde_json::{Value, json};

use crate::journal::store::*;
use crate::support::*;

fn work_then_pay() -> Script {
    Script::new().calls(["work", "pay"].map(|name| ToolCall::new(name, name, json!({}))))
}

on_both_stores!(
    a_second_caller_waits_for_a_live_owner_however_long_it_takes,
    a_detached_run_is_free_at_once_and_its_rounds_still_count,
    a_call_that_started_and_has_no_result_is_reported_and_not_run,
    an_unknown_outcome_can_be_reported_to_the_model,
    an_idempotent_call_runs_again_with_the_same_key,
    two_resumes_in_two_processes_run_a_handler_once,
    an_owner_that_has_lost_its_run_does_not_act,
    a_resume_cancels_nothing_before_its_first_read,
    an_owner_that_has_lost_its_run_does_not_return_an_unstored_task,
);

async fn a_second_caller_waits_for_a_live_owner_however_long_it_takes(store: &Store) {
    let (service, second) = store.start(one_call()).await;
    let owner = on(&service, store.open().await.takeover_after(150 * TICK)).build().unwrap();
    let started = CancellationToken::new();
    let fire = started.clone();
    let slow = Tool::typed("work", "", move |(): ()| {
        fire.cancel();
        tokio::time::sleep(400 * TICK)
    });
    let run = spawn_run(&owner, keyed(&slow));
    started.cancelled().await;

    let (tool, runs) = work_tool();
    let error = second.run_task(request(), keyed(&tool).timeout(50 * TICK)).await.unwrap_err();
    assert_kind!(error, Timeout { .. });
    // A killed owner looks the same until its lease runs out.
    assert_eq!(
        (error.task_uuid(), error.cleanup()),
        (Some(&*service.tasks()[0].uuid), Cleanup::Kept)
    );
    let waited = second.run_task(request(), keyed(&tool)).await.unwrap();

    assert_eq!((waited, runs.entries().len()), (run.await.unwrap().unwrap(), 0));
    assert_eq!(statuses(&service), ["completed"]);
}

async fn a_detached_run_is_free_at_once_and_its_rounds_still_count(store: &Store) {
    let (service, client) = store.start(two_rounds()).await;
    let (tool, runs) = work_tool();
    let deploy = CancellationToken::new();
    let leaving = keyed(&tool).detach_token(deploy.clone()).on_event(move |event| {
        if matches!(event, Event::ResultsSent { .. }) {
            deploy.cancel();
        }
    });
    assert_eq!(client.run_task(request(), leaving).await.unwrap_err().cleanup(), Cleanup::Kept);
    assert_eq!(store.open().await.find_runs("k").await.unwrap()[0].owner, None);

    service.inject(Route::GetTask, [Fault::StaleRead; 2]);
    let error = client.run_task(request(), keyed(&tool).max_rounds(1)).await.unwrap_err();
    assert_kind!(error, MaxRounds { .. });
    assert_eq!(runs.entries().len(), 1);
}

async fn a_call_that_started_and_has_no_result_is_reported_and_not_run(store: &Store) {
    let (service, client) = store.start(work_then_pay()).await;
    let (tool, runs) = work_tool();
    drop_in_handler(&client, "pay", keyed(&tool)).await;
    let calls = store.open().await.find_runs("k").await.unwrap().remove(0).calls;
    assert!(matches!(
        (&calls[0].state, &calls[1].state),
        (CallState::Finished(_), CallState::Started)
    ));

    let pay = Tool::typed("pay", "", |(): ()| async { "paid twice" });
    let error = client.run_task(request(), keyed(&tool).tools([pay])).await.unwrap_err();

    assert_kind!(error, OutcomeUnknown { tool, idempotency_key, .. } if tool == "pay" && *idempotency_key == calls[1].idempotency_key);
    assert_eq!((statuses(&service), runs.entries().len()), (vec!["canceled".into()], 1));
}

async fn an_unknown_outcome_can_be_reported_to_the_model(store: &Store) {
    let (service, client) = store.start(work_then_pay()).await;
    let (tool, _) = work_tool();
    drop_in_handler(&client, "pay", keyed(&tool)).await;
    client.run_task(request(), keyed(&tool).report_faults_to_model(true)).await.unwrap();
    assert_mentions(
        json!(service.tasks()[0].outputs()),
        &["run 1", "may or may not", "handler_failed"],
    );
}

async fn an_idempotent_call_runs_again_with_the_same_key(store: &Store) {
    let (_service, client) = store.start(work_then_pay()).await;
    let keys = Log::new();
    let log = keys.clone();
    let logging = keyed(&work_tool().0).guard(move |_, context: ToolContext| {
        log.push(context.idempotency_key().to_owned());
        async { Ok(Verdict::allow()) }
    });
    drop_in_handler(&client, "pay", logging.clone()).await;
    let pay = Tool::typed("pay", "", |(): ()| async {}).idempotent();
    client.run_task(request(), logging.tools([pay])).await.unwrap();
    let [work, pay, again] = keys.entries().try_into().unwrap();
    assert!(work != pay && pay == again, "{work} {pay} {again}");
}

async fn two_resumes_in_two_processes_run_a_handler_once(store: &Store) {
    let (service, first) = store.start(two_rounds()).await;
    let second = store.client(&service).await;
    let uuid = first.create_task(&request()).await.unwrap().uuid;
    service.inject(Route::SubmitToolResults, [Fault::LostRequest]);
    let (tool, runs) = work_tool();
    let options = options().tools([tool]);
    let (one, other) = tokio::try_join!(
        first.resume_task(&uuid, options.clone()),
        second.resume_task(&uuid, options)
    )
    .unwrap();
    assert_eq!((one, runs.entries().len()), (other, 2));

    assert_eq!(
        first.resume_task("gone", crate::support::options()).await.unwrap_err().status(),
        Some(404)
    );
    assert_eq!(store.open().await.list_runs(None, 9).await.unwrap().runs.len(), 1);
}

async fn an_owner_that_has_lost_its_run_does_not_act(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    for (step, handler_runs) in [("created", 0), ("tool_finished", 1), ("cancel", 0)] {
        let reached = CancellationToken::new();
        let lost = std::sync::Arc::new(std::sync::Barrier::new(2));
        let (tool, runs) = work_tool();
        let fire = reached.clone();
        let wait = lost.clone();
        let pausing =
            keyed(&tool).key(step).max_rounds((step != "cancel").into()).on_event(move |event| {
                let kind: Value = json!(event)["type"].take();
                if kind == step || (step == "cancel" && kind == "created") {
                    fire.cancel();
                    tokio::task::block_in_place(|| wait.wait());
                }
            });
        let run = spawn_run(&client, pausing);
        reached.cancelled().await;
        store.execute("UPDATE aist_journal_runs SET epoch = epoch + 1, owner = 'another'").await;
        lost.wait();
        assert_eq!(run.await.unwrap().unwrap_err().cleanup(), Cleanup::NotNeeded, "{step}");
        assert_eq!(runs.entries().len(), handler_runs, "{step}");
    }
    assert_eq!(statuses(&service), ["interrupted"; 3]);
}

async fn an_owner_that_has_lost_its_run_does_not_return_an_unstored_task(store: &Store) {
    let (_service, client) = store.start(Script::new().reply("done")).await;
    let has_read = CancellationToken::new();
    let lost = std::sync::Arc::new(std::sync::Barrier::new(2));
    let fire = has_read.clone();
    let wait = lost.clone();
    let stalling = options().key("k").on_status(move |_| {
        fire.cancel();
        tokio::task::block_in_place(|| wait.wait());
    });
    let run = spawn_run(&client, stalling);
    has_read.cancelled().await;
    store.execute("UPDATE aist_journal_runs SET epoch = epoch + 1, owner = 'another'").await;
    lost.wait();
    let error = run.await.unwrap().unwrap_err();
    assert_kind!(error, TakenOver { .. });
    assert_eq!(error.last_task().unwrap().text(), "done");

    client.cancel_run("k").await.unwrap();
    assert_kind!(
        client.run_task(request(), options().key("k")).await.unwrap_err(),
        Cancelled { .. }
    );
}

async fn a_resume_cancels_nothing_before_its_first_read(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    client.create_task(&request()).await.unwrap();
    for task in service.tasks() {
        service.inject(Route::GetTask, [Fault::Status(400)]);
        let error = client.resume_task(&task.uuid, options()).await.unwrap_err();
        assert_eq!((error.task_uuid(), error.cleanup()), (Some(&*task.uuid), Cleanup::Kept));
    }
    assert_eq!(statuses(&service), ["interrupted"; 2]);

    // Nor is the task that no run has ever read canceled later.
    store.let_leases_expire().await;
    client.cancel_abandoned_runs().await.unwrap();
    assert_eq!(statuses(&service), ["canceled", "interrupted"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_the_heartbeat_does_not_wait_behind_other_work() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let journal = store.open().await.takeover_after(150 * TICK);
    let client = on(&service, journal.clone()).build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let run = spawn_run(&client, keyed(&gated_tool(&started, &proceed)));
    started.cancelled().await;

    let mut lock = store.postgres_connection().await;
    sqlx::raw_sql("BEGIN; LOCK aist_journal_deferred").execute(&mut lock).await.unwrap();
    let reads = futures_util::future::join_all((0..8).map(|_| journal.deferred_calls()));
    let writes = futures_util::future::join_all((0..8).map(|_| client.deny_call("any")));
    let blocked = tokio::time::timeout(400 * TICK, async { tokio::join!(reads, writes) });
    assert!(blocked.await.is_err());

    let alive =
        "SELECT id FROM aist_journal_runs WHERE owned_until > EXTRACT(EPOCH FROM now()) * 1000";
    assert_eq!(store.texts(alive).await.len(), 1);
    drop(lock);
    proceed.cancel();
    run.await.unwrap().unwrap();
}
