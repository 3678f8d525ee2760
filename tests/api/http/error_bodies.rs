//! The server's own words reach the caller, whatever shape they come in.

use aist_client::ErrorKind;
use wiremock::ResponseTemplate;

use crate::support::*;

#[tokio::test]
async fn the_message_is_found() {
    for (sent, expected) in [
        (r#"{"message": "first", "error": "second"}"#, "first"),
        (r#"{"message": "", "error": "second"}"#, "second"),
        (
            r#"{"message": "Invalid", "errors": {"input": ["empty", "short"]}}"#,
            "Invalid; input: empty, short",
        ),
        (r#"{"code": 7}"#, r#"{"code": 7}"#),
        ("plain\ntext", "plain text"),
        ("", "Bad Request"),
    ] {
        let (_server, client) = answering(ResponseTemplate::new(400).set_body_string(sent)).await;
        let error = client.get_task("t1").await.unwrap_err();
        assert_kind!(error, Api { status: 400, message, body, .. } if message == expected && body == sent);
        assert_mentions(error, &["GET /api/tasks/t1", "400", expected]);
    }
}

#[tokio::test]
async fn a_huge_body_is_kept_in_part() {
    let (_server, client) =
        answering(ResponseTemplate::new(400).set_body_string("я".repeat(500_000))).await;
    let error = client.get_task("t1").await.unwrap_err();
    let ErrorKind::Api { body, .. } = error.kind() else { panic!("{error:?}") };
    assert_eq!(body.len(), 4096);
    assert!(error.to_string().len() < 500);
}
