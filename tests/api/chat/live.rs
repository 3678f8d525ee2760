//! The loop on a real model.

use std::env;

use aist_client::Tool;
use aist_client::chat::{ChatOptions, Conversation, Message, OpenAiCompatible, execute};
use serde_json::json;

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Weather {
    city: String,
}

#[tokio::test]
#[ignore = "needs a server: set CHAT_BASE_URL, CHAT_MODEL and, if it wants one, CHAT_API_KEY"]
async fn a_real_model_calls_the_tool_and_repeats_its_number() {
    let needed = |name| env::var(name).expect(name);
    let provider = OpenAiCompatible::builder(needed("CHAT_BASE_URL"), needed("CHAT_MODEL"))
        .api_key(env::var("CHAT_API_KEY").unwrap_or_default())
        .extra_field("temperature", 0);
    let cities = Log::new();
    let log = cities.clone();
    let weather = Tool::typed("get_weather", "Current weather in a city.", move |args: Weather| {
        log.push(args.city.clone());
        async move { json!({ "city": args.city, "temperature_c": 17 }) }
    });
    let provider = provider.build().unwrap();
    let pieces = Log::new();
    let log = pieces.clone();
    let whole = ChatOptions::new().tools([weather]);
    let mut answers = Vec::new();
    for options in [whole.clone(), whole.on_text(move |piece| log.push(piece.to_owned()))] {
        let mut conversation =
            Conversation::from_iter([Message::user("What's the weather in Moscow?")]);
        let reply = execute(&provider, &mut conversation, options).await.unwrap();
        assert!(reply.usage.is_some());
        answers.push(reply.message.text());
    }

    assert_mentions(&answers[0], &["17"]);
    assert_eq!(cities.entries(), ["Moscow"; 2]);
    assert!(
        pieces.entries().len() > 1 && answers == [pieces.entries().concat(), answers[0].clone()],
        "{answers:?}"
    );
}
