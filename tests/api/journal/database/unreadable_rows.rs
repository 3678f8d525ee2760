//! What can be stored can be read, and a damaged row fails no other.

use aist_client::Verdict;
use aist_client::testing::Script;
use serde_json::json;

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    the_deepest_arguments_that_a_call_can_have_are_read_back,
    a_damaged_run_is_listed_and_reclaimed_and_fails_no_other,
);

async fn the_deepest_arguments_that_a_call_can_have_are_read_back(store: &Store) {
    // As a string, which leaves all of a parser's depth to the arguments.
    let deep = format!("{}1{}", r#"{"a":"#.repeat(127), "}".repeat(127));
    let calls = json!([{ "id": "c", "name": "work", "arguments": deep }]);
    let (server, _) = polled_as([interrupt(&calls), task("completed")]).await;
    let journal = store.open().await;
    let client = builder(server.uri(), TOKEN).journal(journal.clone()).build().unwrap();
    let deferring = keyed(&work_tool().0).guard(|_, _| async { Ok(Verdict::defer("later")) });
    client.run_task(request(), deferring.clone()).await.unwrap();

    let listed = journal.list_runs(None, 9).await.unwrap().runs.remove(0).calls.remove(0).call;
    let deferred = journal.deferred_calls().await.unwrap().remove(0);
    assert_eq!([listed.arguments.to_string(), deferred.call.arguments.to_string()], [&*deep; 2]);
    assert_eq!(client.approve_call(&deferred.id, deferring).await.unwrap().text(), "run 1");
}

async fn a_damaged_run_is_listed_and_reclaimed_and_fails_no_other(store: &Store) {
    let script = Script::new().call("later", json!({})).call("work", json!({}));
    let (service, client) = store.start(script).await;
    let deferring = options().on_missing_tool(|_| async {}).guard(|call, _| async move {
        Ok(if call.name == "later" { Verdict::defer("later") } else { Verdict::allow() })
    });
    drop_in_handler(&client, "work", deferring.clone()).await;
    let damage = "UPDATE aist_journal_calls SET tool_call = '{'; UPDATE aist_journal_deferred SET details = '{'";
    store.execute(damage).await;
    client.run_task(request(), deferring.clone().key("sound")).await.unwrap();

    let journal = store.open().await;
    let [sound, damaged] = journal.list_runs(None, 9).await.unwrap().runs.try_into().unwrap();
    assert_eq!((sound.error, sound.calls.len()), (None, 2));
    assert_mentions(damaged.error.unwrap(), &["damaged"]);
    let [damaged, sound] = journal.deferred_calls().await.unwrap().try_into().unwrap();
    assert_eq!(sound.message, "later");
    assert_mentions(damaged.message, &["damaged"]);
    client.deny_call(damaged.id).await.unwrap();

    assert_mentions(
        client.run_task(request(), deferring.key("k")).await.unwrap_err(),
        &["damaged"],
    );
    store.let_leases_expire().await;
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 1);
    assert_eq!(statuses(&service), ["canceled", "completed"]);
}
