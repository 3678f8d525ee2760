//! Settings as people paste them.

use std::time::Duration;

use aist_client::Client;

use crate::support::*;

#[tokio::test]
async fn pasted_urls_and_tokens_work() {
    for (url, token, expected_path) in [
        ("{}", "abc", "/api/tasks/t1"),
        ("  {}/ \n", "abc\r\n", "/api/tasks/t1"),
        ("{}", "\u{feff}\"abc\",", "/api/tasks/t1"),
        ("{}", "'Authorization: Bearer abc'", "/api/tasks/t1"),
        ("{}", "export AIST_TOKEN=“abc”\u{200b}", "/api/tasks/t1"),
        ("{}", "Bearer Bearer <abc>", "/api/tasks/t1"),
        ("{}/agent/v2", "Bearer abc", "/agent/v2/api/tasks/t1"),
        ("{}/agent//#top", " bearer  abc\n", "/agent/api/tasks/t1"),
    ] {
        let (server, _) = answering(json_reply(200, &task("pending"))).await;
        Client::new(url.replace("{}", &server.uri()), token).unwrap().get_task("t1").await.unwrap();
        let seen = server.received_requests().await.unwrap().remove(0);
        assert_eq!(seen.url.path(), expected_path);
        assert_eq!(seen.headers["authorization"], "Bearer abc");
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let valid = || Client::builder("https://aist.example", TOKEN);
    for (builder, cause) in [
        (Client::builder("aist.example", TOKEN), "no scheme"),
        (Client::builder("localhost:8080", TOKEN), "no scheme"),
        (Client::builder(TOKEN, "https://aist.example"), "no scheme"),
        (Client::builder(" ", TOKEN), "base URL is empty"),
        (Client::builder("ftp://aist.example", TOKEN), "scheme other than"),
        (Client::builder("https://", TOKEN), "not a valid URL"),
        (Client::builder("https://me:pw@aist.example", TOKEN), "password"),
        (Client::builder("https://aist.example", " \n"), "token is empty"),
        (Client::builder("https://aist.example", "Bearer "), "token is empty"),
        (Client::builder("https://aist.example", format!("{TOKEN}\nmore")), "line break"),
        (valid().header("x y", "1"), "invalid name"),
        (valid().header("x", "a\nb"), "invalid value"),
        (valid().header("Authorization", TOKEN), "made from the token"),
        (valid().proxy("http://"), "proxy URL"),
        (valid().proxy(format!("htp://me:{TOKEN}@127.0.0.1:1")), "proxy URL"),
        (valid().proxy("http:/127.0.0.1:99999"), "proxy URL"),
        (Client::builder("https://aist.example", format!("{TOKEN}…")), "shortened"),
        (Client::builder("https://aist.example", "$AIST_TOKEN"), "variable"),
        (valid().root_certificates("ca.pem"), "not PEM"),
        (valid().max_active_tasks(0), "no run start"),
        (valid().request_timeout(Duration::ZERO), "timeout of zero"),
    ] {
        let error = builder.build().unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert!(!format!("{error:?}").contains(TOKEN));
        assert_mentions(error, &[cause]);
    }
}

#[tokio::test]
async fn a_url_may_be_in_quotes() {
    let (server, _) = answering(json_reply(200, &task("pending"))).await;
    for url in [format!("\"{}\"", server.uri()), format!(" '{}/'\n", server.uri())] {
        assert_eq!(client_for(&url).get_task("t1").await.unwrap().uuid, "t1");
        let proxied = builder(server.uri(), TOKEN).proxy(url).build().unwrap();
        assert_eq!(proxied.get_task("t1").await.unwrap().uuid, "t1");
    }
}

#[tokio::test]
async fn a_404_under_a_base_url_that_ends_in_api_says_to_remove_that() {
    let (service, client) = fake(one_call()).await;
    for ending in ["/api", "/api/", "/api/tasks"] {
        let mistaken = builder(service.url() + ending, service.token()).build().unwrap();
        let error = mistaken.create_task(&request()).await.unwrap_err();
        assert_mentions(error, &["404", &format!("remove `{}`", ending.trim_end_matches('/'))]);
    }
    assert!(!client.get_task("gone").await.unwrap_err().to_string().contains("remove"));

    let (server, _) = answering(json_reply(200, &task("pending"))).await;
    client_for(server.uri() + "/api").get_task("t1").await.unwrap();
    assert_eq!(server.received_requests().await.unwrap()[0].url.path(), "/api/api/tasks/t1");
}
