//! `is_key_spent` says whether a key returns an error from now on.

use aist_client::testing::{Fault, Route};
use aist_client::{CancellationToken, Error, HandlerResult, RunOptions, TaskRequest, Tool};

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(it_foretells_the_keys_next_use, it_holds_for_a_cancel_an_erasure_and_a_typed_run);

async fn it_foretells_the_keys_next_use(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    let check = async |key: &str, failing: RunOptions, is_spent: bool| {
        let error = client.run_task(request(), failing.key(key)).await.unwrap_err();
        assert_eq!(error.is_key_spent(), is_spent, "{key}: {error}");
        let next = client.run_task(request(), keyed(&work_tool().0.idempotent()).key(key)).await;
        assert_eq!(next.err().as_ref().map(Error::is_key_spent), is_spent.then_some(true), "{key}");
    };
    let faulty = Tool::typed("work", "", |(): ()| async { HandlerResult::<()>::Err("no".into()) });
    let faulty = options().tools([faulty]);
    check("fault", faulty.clone(), true).await;
    check("kept", faulty.clone().keep_task_on_error(true), false).await;
    let token = CancellationToken::new();
    let stuck = options().tools([stuck_tool("work", &token)]);
    check("token", stuck.clone().cancellation_token(token.clone()), true).await;
    check("token at the start", stuck.clone().cancellation_token(token.clone()), false).await;
    check("detach", stuck.clone().detach_token(token), false).await;
    check("timeout", stuck.timeout(200 * TICK), true).await;
    for (key, route, fault, is_spent) in [
        ("401", Route::GetTask, Fault::Status(401), false),
        ("503", Route::GetTask, Fault::Status(503), false),
        ("400", Route::GetTask, Fault::Status(400), true),
        ("refused create", Route::CreateTask, Fault::Status(402), false),
        ("lost create", Route::CreateTask, Fault::LostRequest, false),
        ("owed cancel", Route::CancelTask, Fault::Status(503), true),
    ] {
        service.inject(route, [fault]);
        check(key, options(), is_spent).await;
    }

    assert!(!client.run_task(request(), faulty).await.unwrap_err().is_key_spent());
    let conflict = client.run_task(TaskRequest::new(2, []), options().key("401")).await;
    assert!(!conflict.unwrap_err().is_key_spent());
}

async fn it_holds_for_a_cancel_an_erasure_and_a_typed_run(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let working = keyed(&work_tool().0).answer_retries(0);
    assert!(client.run_typed::<u8>(request(), working.clone()).await.unwrap_err().is_key_spent());
    store.open().await.erase("k").await.unwrap();
    assert!(client.run_task(request(), working).await.unwrap_err().is_key_spent());

    let asked = CancellationToken::new();
    let never = CancellationToken::new();
    let run = spawn_run(&client, gated_guard(keyed(&work_tool().0).key("c"), &asked, &never));
    asked.cancelled().await;
    assert!(client.cancel_run("c").await.unwrap().failure().unwrap().is_key_spent());
    assert!(soon(run).await.unwrap().unwrap_err().is_key_spent());
}
