//! An approved call that is in doubt has no output, and its next approval is a repeat.

use aist_client::journal::DeferredState;
use aist_client::{Resolution, Verdict};

use crate::journal::store::*;
use crate::support::bank::{Try, paying_tool};
use crate::support::*;

on_both_stores!(
    a_timeout_is_no_output_and_a_plain_tool_does_not_run_again,
    an_idempotent_tool_runs_again_until_it_returns_content,
    reconcile_is_asked_at_the_next_approval,
    a_tool_that_only_reads_is_never_listed,
);

async fn a_timeout_is_no_output_and_a_plain_tool_does_not_run_again(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    for _ in 0..2 {
        let error = client.approve_call(&id, deferring(tool.clone())).await.unwrap_err();
        assert_kind!(error, OutcomeUnknown { .. });
    }
    let call = journal.deferred_call(&id).await.unwrap().unwrap();
    assert_eq!((call.state, call.output), (DeferredState::Started, None));
    assert_eq!(
        [journal.unknown_calls().await.unwrap().remove(0).idempotency_key],
        *tries.entries()
    );
}

async fn an_idempotent_tool_runs_again_until_it_returns_content(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let (tool, tries) = paying_tool(&[Try::Fails, Try::Declines, Try::Doubts]);
    let options = deferring(tool.idempotent()).report_faults_to_model(true);
    let refusing = options.clone().guard(|_, _| async { Ok(Verdict::refuse("not today")) });
    for (options, cause) in [
        (&options, "the line broke"),
        (&refusing, "not today"),
        (&options, "busy"),
        (&options, "silent"),
    ] {
        let error = client.approve_call(&id, options.clone()).await.unwrap_err();
        assert_kind!(error, OutcomeUnknown { .. });
        assert_mentions(with_causes(error), &[cause]);
        assert_eq!(journal.unknown_calls().await.unwrap().len(), 1);
    }
    assert_eq!(client.approve_call(&id, options).await.unwrap().text(), "receipt");
    assert_eq!(tries.entries(), vec![tries.entries().remove(0); 4]);
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
}

async fn reconcile_is_asked_at_the_next_approval(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    let options = deferring(tool.reconcile(|_, _| async { Ok(Resolution::happened("found")) }));
    client.approve_call(&id, options.clone()).await.unwrap_err();
    assert_eq!(client.approve_call(&id, options).await.unwrap().text(), "found");
    assert_eq!(tries.entries().len(), 1);
}

async fn a_tool_that_only_reads_is_never_listed(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let (tool, _) = paying_tool(&[Try::Fails, Try::Fails]);
    let tool = tool.read_only();
    let in_approval = client.approve_call(&id, deferring(tool.clone())).await.unwrap_err();
    let in_run = client.run_task(request(), keyed(&tool).key("other")).await.unwrap_err();
    assert_kind!(in_approval, Handler { .. });
    assert_kind!(in_run, Handler { .. });
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
    assert_eq!(client.approve_call(&id, deferring(tool)).await.unwrap().text(), "receipt");
}
