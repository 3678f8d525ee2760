//! A task that the service will neither cancel nor show does not hold its slot for ever.

use std::iter::repeat;

use aist_client::journal::RunState;
use aist_client::testing::{FakeService, Fault, Route};
use aist_client::{Cleanup, Client};

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(a_task_that_is_gone_needs_no_cancel, a_cancel_is_given_up_after_abandon_after);

/// Leaves the run of `k` active, and then refuses every request about a task with `status`.
async fn refusing(store: &Store, status: u16) -> (FakeService, Client) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    for route in [Route::CancelTask, Route::GetTask] {
        service.inject(route, repeat(Fault::Status(status)));
    }
    (service, client)
}

async fn a_task_that_is_gone_needs_no_cancel(store: &Store) {
    let (_service, client) = refusing(store, 410).await;
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_eq!((error.status(), error.cleanup()), (Some(410), Cleanup::NotNeeded));
    assert_eq!(store.state_of("k").await, [RunState::Failed]);
}

async fn a_cancel_is_given_up_after_abandon_after(store: &Store) {
    let (service, client) = refusing(store, 403).await;
    assert_eq!(client.cancel_run("k").await.unwrap().state, RunState::Canceling);
    assert_eq!(client.cancel_abandoned_runs().await.unwrap_err().status(), Some(403));

    // Each failed try leaves the time at which the run is given up as it was.
    let journal = store.open().await.abandon_after(100 * TICK);
    let impatient = on(&service, journal).build().unwrap();
    eventually(async || impatient.cancel_abandoned_runs().await.is_ok()).await;

    let run = client.cancel_run("k").await.unwrap();
    let uuid = service.tasks().remove(0).uuid;
    assert_eq!((run.state, run.ended_at.is_some()), (RunState::Failed, true));
    assert_mentions(run.error.unwrap(), &[&uuid, "could not be canceled"]);
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_eq!((error.task_uuid(), error.cleanup()), (Some(&*uuid), Cleanup::Failed));
}

#[tokio::test]
async fn cancel_run_gives_up_too_but_never_for_a_token_that_has_expired() {
    for (status, state) in [(403, RunState::Failed), (401, RunState::Canceling)] {
        let store = Store::sqlite();
        let (_service, client) = refusing(&store, status).await;
        client.cancel_run("k").await.unwrap();
        store.let_leases_expire().await;
        assert_eq!(client.cancel_run("k").await.unwrap().state, state);
    }
}
