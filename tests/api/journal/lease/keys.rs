//! A key names one task, and returns that task's outcome for good.

use std::iter::repeat;

use aist_client::journal::RunState;
use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, HandlerResult, TaskRequest, Tool, text_input};

use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_finished_key_gives_its_task_with_no_request,
    a_key_with_another_request_is_refused,
    any_text_up_to_the_limit_is_a_key_and_needs_a_journal,
    a_failure_cancels_the_task_and_spends_the_key,
    a_refused_or_unclear_create_leaves_the_key_free,
    a_service_out_of_reach_leaves_the_task_for_the_next_try,
    a_typed_run_keeps_both_turns_under_its_key,
    accounts_share_neither_keys_nor_slots,
    a_key_that_is_forgotten_between_two_turns_gets_no_further_task,
);

async fn a_finished_key_gives_its_task_with_no_request(store: &Store) {
    let (service, client) = store.start(two_rounds()).await;
    let first = client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
    let polls = service.request_count(Route::GetTask);

    // After a deploy that removed the tool.
    let again = store.client(&service).await.run_task(request(), options().key("k")).await;

    assert_eq!(again.unwrap(), first);
    assert_eq!(
        (service.request_count(Route::CreateTask), service.request_count(Route::GetTask)),
        (1, polls)
    );
}

async fn a_key_with_another_request_is_refused(store: &Store) {
    let (service, client) = store.start(Script::new()).await;
    let task = client.run_task(request(), options().key("k")).await.unwrap();
    for other in [
        TaskRequest::new(2, [text_input("Hello")]),
        TaskRequest::new(1, [text_input("Bye")]),
        request().turns(task.turn),
    ] {
        assert_mentions(
            client.run_task(other, options().key("k")).await.unwrap_err(),
            &["another assistant, input or turns"],
        );
    }
    assert_eq!(service.request_count(Route::CreateTask), 1);
}

async fn any_text_up_to_the_limit_is_a_key_and_needs_a_journal(store: &Store) {
    let (service, client) = store.start(Script::new()).await;
    let plain = service.client_builder().build().unwrap();
    for (client, key, cause) in [
        (&plain, "k", "needs a journal"),
        (&client, "", "empty"),
        (&client, &"é".repeat(257), "514 bytes"),
        (&client, "a\0", "NUL"),
    ] {
        assert_mentions(
            client.run_task(request(), options().key(key)).await.unwrap_err(),
            &[cause],
        );
    }
    assert!(service.tasks().is_empty());
    for key in ["é".repeat(256), "'; NOW_MS $1 --".into(), "K".into(), "k".into()] {
        client.run_task(request(), options().key(&key)).await.unwrap();
        assert_eq!(store.state_of(&key).await, [RunState::Finished]);
    }
}

async fn a_failure_cancels_the_task_and_spends_the_key(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let token = CancellationToken::new();
    let failing =
        Tool::typed("work", "", |(): ()| async { HandlerResult::<()>::Err("no stock".into()) });
    let stuck = stuck_tool("work", &CancellationToken::new());
    for (key, failing) in [
        ("handler", options().tools([failing])),
        ("token", options().tools([stuck_tool("work", &token)]).cancellation_token(token)),
        ("timeout", options().tools([stuck]).timeout(200 * TICK)),
    ] {
        let first = client.run_task(request(), failing.key(key)).await.unwrap_err();
        let again = client.run_task(request(), keyed(&work_tool().0).key(key)).await.unwrap_err();
        assert_eq!((again.cleanup(), again.is_transient()), (Cleanup::Confirmed, false));
        assert_eq!(with_causes(again), with_causes(first));
    }
    assert_eq!(statuses(&service), ["canceled"; 3]);
}

async fn a_refused_or_unclear_create_leaves_the_key_free(store: &Store) {
    let (service, client) = store.start(Script::new()).await;
    service.inject(Route::CreateTask, [Fault::Status(402), Fault::LostRequest]);
    for is_unclear in [false, true] {
        let error = client.run_task(request(), options().key("k")).await.unwrap_err();
        assert_eq!(error.may_have_created_task(), is_unclear);
    }
    client.run_task(request(), options().key("k")).await.unwrap();
}

async fn a_service_out_of_reach_leaves_the_task_for_the_next_try(store: &Store) {
    let (service, _) = fake(two_rounds()).await;
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    let (tool, runs) = work_tool();
    service.inject(Route::SubmitToolResults, repeat(Fault::Status(503)));
    let error = client.run_task(request(), keyed(&tool)).await.unwrap_err();
    assert_eq!((error.is_transient(), error.cleanup()), (true, Cleanup::Kept));

    service.clear_faults();
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!((statuses(&service), runs.entries().len()), (vec!["completed".into()], 2));
}

async fn a_typed_run_keeps_both_turns_under_its_key(store: &Store) {
    let script = Script::new()
        .reply_with(|task| if task.request.turns.is_empty() { "Five." } else { "5" }.into());
    let (service, client) = store.start(script).await;
    let deploy = CancellationToken::new();
    let in_second_turn = options().key("k").detach_token(deploy.clone()).on_event(move |event| {
        if event.task_uuid().is_some_and(|uuid| uuid.ends_with('2')) {
            deploy.cancel();
        }
    });
    assert_kind!(
        client.run_typed::<u8>(request(), in_second_turn).await.unwrap_err(),
        Detached { .. }
    );
    for _ in 0..2 {
        assert_eq!(client.run_typed::<u8>(request(), options().key("k")).await.unwrap().value, 5);
    }
    assert_eq!(
        (service.tasks().len(), store.state_of("k").await),
        (2, vec![RunState::Finished; 2])
    );
}

async fn accounts_share_neither_keys_nor_slots(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let other = store.open().await.account("other").abandon_after(std::time::Duration::ZERO);
    let neighbour = on(&service, other.clone()).max_active_tasks(1).build().unwrap();
    neighbour.run_task(request(), keyed(&work_tool().0)).await.unwrap();
    assert_eq!(neighbour.cancel_abandoned_runs().await.unwrap(), 0);
    assert_eq!(other.list_runs(None, 9).await.unwrap().runs.len(), 1);
    assert_eq!(statuses(&service), ["interrupted", "completed"]);
}

async fn a_key_that_is_forgotten_between_two_turns_gets_no_further_task(store: &Store) {
    // The first answer is prose, and the second is the first question.
    let script = Script::new().reply_with(|task| match task.request.turns.first() {
        Some(turn) => turn.input().next().unwrap().text().unwrap().into(),
        None => "Let me think.".into(),
    });
    let (service, _) = fake(script).await;
    let sabotage = Sabotage::new(store).await;
    let journal = sabotage.open().await;
    let client = on(&service, journal.clone()).build().unwrap();
    let ask = |number| TaskRequest::new(1, [text_input(number)]);

    // The run is left unpolled at its third commit, which ends its first task.
    sabotage.plan.strike(Mishap::Held, 2);
    let mut first = Box::pin(client.run_typed::<u8>(ask("1"), options().key("k")));
    sabotage.plan.struck.run_until_cancelled(&mut first).await;
    sabotage.plan.released.cancel();
    eventually(async || store.state_of("k").await == [RunState::Finished]).await;
    assert!(journal.forget("k").await.unwrap());
    let error = first.await.unwrap_err();
    assert_mentions(&error, &["forgotten"]);
    assert_eq!(
        (error.last_task().unwrap().text(), service.tasks().len()),
        ("Let me think.".into(), 1)
    );

    assert_eq!(client.run_typed::<u8>(ask("2"), options().key("k")).await.unwrap().value, 2);
}
