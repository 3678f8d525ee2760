//! `list_tasks` reads any envelope that has exactly one array of tasks.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_fake_service_lists_one_page() {
    let (_service, client) = fake(endless()).await;
    client.create_task(&request()).await.unwrap();
    let newest = client.create_task(&request()).await.unwrap().uuid;
    assert_eq!(client.list_tasks(9).await.unwrap().len(), 2);
    assert_eq!(
        client.list_tasks(1).await.unwrap().into_iter().map(|task| task.uuid).collect::<Vec<_>>(),
        [newest]
    );
}

#[tokio::test]
async fn one_array_of_tasks_is_found_and_anything_else_shows_the_keys() {
    let tasks = json!([task("pending")]);
    let links = json!([{ "url": "x" }]);
    for (body, expected) in [
        (tasks.clone(), Ok(1)),
        (json!({ "items": tasks, "links": links, "errors": [] }), Ok(1)),
        (json!({ "data": [], "links": links }), Ok(0)),
        (json!({ "mine": tasks, "theirs": tasks }), Err("theirs")),
        (json!({ "total": 0 }), Err("total")),
        (json!({ "data": [{ "id": 1 }], "errors": [] }), Err("data[0]")),
    ] {
        let (_server, client) = answering_once(json_reply(200, &body)).await;
        match (client.list_tasks(5).await, expected) {
            (Err(error), Err(word)) => assert_mentions(with_causes(error), &[word]),
            (outcome, expected) => assert_eq!(Ok(outcome.unwrap().len()), expected),
        }
    }
}
