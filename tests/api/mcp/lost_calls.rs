//! Every call ends with its result, or with a fault that says whether it may have run.

use aist_client::journal::Journal;
use aist_client::testing::Script;
use serde_json::json;

use super::raw::{RawServer, TRANSPORTS, Transport, act};
use crate::support::*;

#[tokio::test]
async fn a_death_during_a_call_is_a_fault_that_may_have_run() {
    for transport in TRANSPORTS {
        let mut server = RawServer::new("");
        let tool = server.tool(transport).await;
        assert_mentions(with_causes(act(&tool, "die").await.unwrap_err()), &["may have run"]);
        assert_mentions(with_causes(act(&tool, "").await.unwrap_err()), &["did not run"]);
        assert_eq!(server.effects().len(), 1, "{transport:?}");
    }
}

#[tokio::test]
async fn a_restart_over_http_repeats_no_call_and_costs_only_the_one_under_way() {
    let mut server = RawServer::new("");
    let tool = server.tool(Transport::Http).await;
    server.listen().await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");

    let (lost, _) = tokio::join!(act(&tool, "hang"), async {
        until(|| server.effects().len() == 2).await;
        server.listen().await
    });
    assert_mentions(with_causes(lost.unwrap_err()), &["may have run"]);
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
    assert_eq!(server.effects().len(), 3);
}

#[tokio::test]
async fn a_reply_that_cannot_be_used_fails_its_call_and_no_later_one() {
    for (transport, quirk) in
        [(Transport::Stdio, ""), (Transport::Http, ""), (Transport::Http, "json")]
    {
        let mut server = RawServer::new(quirk);
        let tool = server.tool(transport).await;
        let replies = [
            (
                r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no luck"}}"#,
                "no luck",
            ),
            (r#"{"jsonrpc":"2.0","id":$ID,"error":"no luck"}"#, "cannot be read"),
            (r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[NaN"#, "cannot be read"),
            (r#"{"id":$ID,"result":{"content":[]}}"#, "cannot be read"),
            ("overflow", "16 MiB"),
        ];
        for (reply, cause) in replies {
            let error = act(&tool, reply).await.unwrap_err();
            assert_mentions(with_causes(error), &["may have run", cause]);
            assert_eq!(act(&tool, "").await.unwrap().text(), "done", "{transport:?} {reply}");
        }
        assert_eq!(server.effects().len(), 2 * replies.len());
    }
}

#[tokio::test]
async fn a_bad_reply_with_an_id_spares_the_other_calls() {
    for transport in TRANSPORTS {
        let mut server = RawServer::new("");
        let tool = server.tool(transport).await;
        let others = async {
            until(|| server.effects().len() == 1).await;
            act(&tool, "overflow").await.unwrap_err();
            act(&tool, r#"{"jsonrpc":"2.0","id":$ID,"error":7}"#).await.unwrap_err();
            assert_eq!(act(&tool, "").await.unwrap().text(), "done");
        };
        tokio::select! {
            outcome = act(&tool, "hang") => panic!("{outcome:?}"),
            () = others => {}
        }
    }
}

#[tokio::test]
async fn with_a_journal_a_lost_call_is_an_unknown_outcome_and_is_not_repeated() {
    let lost = json!({ "then": r#"{"jsonrpc":"2.0","error":{"code":1,"message":"no luck"}}"# });
    let script = Script::new().call("act", lost.clone()).call("act", lost).reply("done");
    for tells_the_model in [false, true] {
        let mut server = RawServer::new("");
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
        let (service, client) =
            fake_with(script.clone(), |builder| builder.journal(journal.clone())).await;
        let options =
            options().key("k").report_faults_to_model(tells_the_model).timeout(3000 * TICK);
        let outcome =
            client.run_task(request(), options.tools([server.tool(Transport::Stdio).await])).await;
        if tells_the_model {
            outcome.unwrap();
            assert_mentions(service.tasks()[0].outputs()[0].text(), &["do not repeat it"]);
        } else {
            assert_kind!(outcome.unwrap_err(), OutcomeUnknown { .. });
        }
        assert_eq!((server.effects().len(), journal.unknown_calls().await.unwrap().len()), (1, 1));
    }
}
