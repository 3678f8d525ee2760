//! A task outlives the process that made it: `on_created`, the detach token and `resume_task`.

use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, HandlerMap, TaskStatus, ToolCall};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn on_created_is_awaited_before_any_tool() {
    let (service, client) = fake(one_call()).await;
    let (tool, steps) = work_tool();
    let log = steps.clone();
    let options = options().tools([tool]).on_created(move |uuid| {
        let log = log.clone();
        async move {
            tokio::time::sleep(10 * TICK).await;
            log.push(json!(uuid));
            Ok(())
        }
    });
    client.run_task(request(), options).await.unwrap();
    assert_eq!(steps.entries(), [json!(service.tasks()[0].uuid), json!({})]);
}

#[tokio::test]
async fn a_failed_hook_cancels_the_task_and_runs_no_tool() {
    let (service, client) = fake(one_call()).await;
    let (tool, runs) = work_tool();
    let options = options().tools([tool]).on_created(|_| async { Err("disk full".into()) });
    let error = client.run_task(request(), options).await.unwrap_err();
    assert_kind!(error, OnCreated { .. });
    assert_mentions(with_causes(error), &["disk full"]);
    assert_eq!((statuses(&service), runs.entries().len()), (vec!["canceled".into()], 0));
}

#[tokio::test]
async fn a_detached_run_submits_its_round_and_another_client_goes_on() {
    for fault in [Fault::None, Fault::LostRequest, Fault::LostReply] {
        let first = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
        let (service, client) = fake(Script::new().calls(first).call("work", json!({}))).await;
        service.inject(Route::SubmitToolResults, [fault]);
        let deploy = CancellationToken::new();
        let fire = deploy.clone();
        let old = HandlerMap::new().on("work", move |_: Value| {
            fire.cancel();
            async { "old" }
        });

        let error = client
            .run_task(request(), options().tools(old).detach_token(deploy))
            .await
            .unwrap_err();
        assert_kind!(error, Detached { .. });
        assert_eq!(error.cleanup(), Cleanup::Kept);

        let successor = service.client_builder().build().unwrap();
        let resumed =
            successor.resume_task(error.task_uuid().unwrap(), options().tools([work_tool().0]));
        assert_eq!(resumed.await.unwrap().status, TaskStatus::COMPLETED);
        let task = service.tasks().remove(0);
        let outputs: Vec<_> = task.outputs().iter().map(|output| output.text()).collect();
        assert_eq!(outputs, ["old", "old", "run 1"]);
    }
}

#[tokio::test]
async fn a_detach_during_the_create_still_reports_the_uuid_and_does_not_wait_for_a_poll() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::CreateTask, [Fault::Delay(Duration::from_millis(200))]);
    let deploy = CancellationToken::new();
    let saved = Log::new();
    let log = saved.clone();
    let options =
        options().poll_interval(HOUR).detach_token(deploy.clone()).on_created(move |uuid| {
            log.push(uuid);
            async { Ok(()) }
        });
    let (outcome, ()) = tokio::join!(client.run_task(request(), options), async {
        service.wait_for_status(0, TaskStatus::PENDING).await.unwrap();
        deploy.cancel();
    });
    assert_eq!(saved.entries(), [outcome.unwrap_err().task_uuid().unwrap()]);
    assert_eq!(statuses(&service), ["running"]);
}

#[tokio::test]
async fn a_detach_before_a_task_exists_creates_none() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::CreateTask, [Fault::RetryAfter(50)]);
    let deploy = CancellationToken::new();
    let options = options().detach_token(deploy.clone()).on_event(move |_| deploy.cancel());
    for _ in ["while the create waits to retry", "already fired"] {
        let error = client.run_task(request(), options.clone()).await.unwrap_err();
        assert_kind!(error, Detached { .. });
        assert_eq!((error.may_have_created_task(), error.cleanup()), (false, Cleanup::NotNeeded));
    }
    assert_eq!(service.request_count(Route::CreateTask), 1);
}

#[tokio::test]
async fn a_resume_cancels_only_what_it_has_read() {
    let (service, client) = fake(one_call()).await;
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    service.inject(Route::GetTask, [Fault::Status(400), Fault::Delay(HOUR)]);

    let error = client.resume_task(&uuid, options()).await.unwrap_err();
    assert_eq!((error.task_uuid(), error.cleanup()), (Some(&*uuid), Cleanup::Kept));
    tokio::select! {
        outcome = client.resume_task(&uuid, options()) => panic!("{outcome:?}"),
        () = until(|| service.request_count(Route::GetTask) == 2) => {}
    }
    client.wait_for_cleanup().await;
    assert_eq!(service.request_count(Route::CancelTask), 0);

    let error = client.resume_task(&uuid, options().poll_interval(HOUR)).await.unwrap_err();
    assert_kind!(error, MissingToolHandler { .. });
    assert_eq!(statuses(&service), ["canceled"]);
}
