//! Whatever happens around a create, a task has one record, and a caller hears of any that may exist.

use aist_client::journal::RunState;
use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, TaskStatus};
use futures_util::FutureExt;

use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_resume_that_is_ahead_of_the_creates_reply_shares_its_record,
    a_uuid_that_missed_the_database_is_written_when_it_is_back,
    a_task_whose_uuid_cannot_be_written_is_canceled,
    a_lost_reply_says_that_a_task_may_exist,
    clean_up_covers_a_run_that_is_dropped_as_it_begins,
    a_token_that_has_fired_still_names_the_keys_task,
    a_new_fake_service_that_repeats_a_uuid_gets_a_new_record,
);

async fn a_resume_that_is_ahead_of_the_creates_reply_shares_its_record(store: &Store) {
    let (service, creator) = store.start(one_call()).await;
    let other = store.client(&service).await;
    service.inject(Route::CreateTask, [Fault::Delay(100 * TICK)]);
    let (tool, runs) = work_tool();
    let asked = CancellationToken::new();
    let proceed = CancellationToken::new();
    let waiting = gated_guard(keyed(&tool).poll_interval(200 * TICK), &asked, &proceed);
    let created = spawn_run(&creator, waiting);
    service.wait_for_status(0, TaskStatus::PENDING).await.unwrap();

    let uuid = other.list_tasks(1).await.unwrap().remove(0).uuid;
    let resuming = gated_guard(options().tools([tool]), &asked, &proceed);
    let journal = store.open().await;
    let (resumed, ()) = tokio::join!(other.resume_task(&uuid, resuming), async {
        eventually(async || journal.find_runs("k").await.unwrap()[0].task_uuid.is_some()).await;
        proceed.cancel();
    });

    assert_eq!((created.await.unwrap().unwrap(), runs.entries().len()), (resumed.unwrap(), 1));
    let [record] = journal.list_runs(None, 9).await.unwrap().runs.try_into().unwrap();
    assert_eq!((record.key.as_deref(), record.state), (Some("k"), RunState::Finished));
}

async fn a_uuid_that_missed_the_database_is_written_when_it_is_back(store: &Store) {
    let (service, fresh) = store.start(one_call()).await;
    let mut sabotage = Sabotage::new(store).await;
    let client = on(&service, sabotage.open().await).retry_policy(no_retries()).build().unwrap();
    service.inject(Route::CreateTask, [Fault::Delay(100 * TICK)]);
    let (tool, _) = work_tool();
    let run = spawn_run(&client, keyed(&tool).cleanup_timeout(TICK));
    let uuid = service.wait_for_status(0, TaskStatus::PENDING).await.unwrap().uuid;
    sabotage.begin_outage().await;
    assert_eq!(run.await.unwrap().unwrap_err().task_uuid(), Some(&*uuid));

    sabotage.end_outage();
    assert_eq!(soon(fresh.run_task(request(), keyed(&tool))).await.unwrap().uuid, uuid);
}

async fn a_task_whose_uuid_cannot_be_written_is_canceled(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let refuse_uuids = "ALTER TABLE aist_journal_runs ADD COLUMN broken BIGINT CHECK (task_uuid IS NULL OR broken IS NOT NULL)";
    store.execute(refuse_uuids).await;
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_kind!(error, Journal { .. });
    assert_eq!((error.task_uuid().is_some(), error.cleanup()), (true, Cleanup::Confirmed));

    store.execute("ALTER TABLE aist_journal_runs DROP COLUMN broken").await;
    client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
    assert_eq!(statuses(&service), ["canceled", "completed"]);
}

async fn a_lost_reply_says_that_a_task_may_exist(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    service.inject(Route::CreateTask, [Fault::LostReply]);
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_eq!((error.cleanup(), error.task_uuid()), (Cleanup::Failed, None));
    assert_mentions(error, &["a task may have been created"]);
}

async fn clean_up_covers_a_run_that_is_dropped_as_it_begins(store: &Store) {
    let (service, _) = fake(Script::new()).await;
    let sabotage = Sabotage::new(store).await;
    let client = on(&service, sabotage.open().await).build().unwrap();
    sabotage.plan.strike(Mishap::Held, 0);
    sabotage.plan.struck.run_until_cancelled(client.run_task(request(), options().key("k"))).await;
    assert!(client.wait_for_cleanup().now_or_never().is_none());

    sabotage.plan.released.cancel();
    client.wait_for_cleanup().await;
    assert_eq!(store.state_of("k").await, []);
}

async fn a_token_that_has_fired_still_names_the_keys_task(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let fired = CancellationToken::new();
    fired.cancel();
    for stopped in [options().cancellation_token(fired.clone()), options().detach_token(fired)] {
        let error = client.run_task(request(), stopped.clone().key("k")).await.unwrap_err();
        assert_eq!(error.task_uuid(), Some(&*service.tasks()[0].uuid));
        let error = client.run_task(request(), stopped.key("new")).await.unwrap_err();
        assert!(!error.may_have_created_task());
    }
    assert_eq!(statuses(&service), ["interrupted"]);
}

async fn a_new_fake_service_that_repeats_a_uuid_gets_a_new_record(store: &Store) {
    for answer in ["first", "second"] {
        let (_service, client) = store.start(Script::new().reply(answer)).await;
        assert_eq!(client.run_task(request(), options().key(answer)).await.unwrap().text(), answer);
    }
}
