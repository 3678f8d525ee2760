//! A handler's error is for the application. The model reads it only if that was asked for.

use aist_client::chat::{ChatOptions, execute};
use aist_client::{HandlerResult, Tool};

use crate::support::chat::*;
use crate::support::*;

const SECRET: &str = "postgres://app:hunter2@db";

fn failing_tools() -> [Tool; 3] {
    let fails = || async { HandlerResult::<()>::Err(SECRET.into()) };
    [
        Tool::typed("work", "", move |(): ()| fails()),
        Tool::typed("work", "", |(): ()| async { assert!(SECRET.is_empty(), "{SECRET}") }),
        work_tool().0.guard(|_, _| async { Err(SECRET.into()) }),
    ]
}

#[tokio::test]
async fn by_default_the_loop_goes_on_and_only_the_report_has_the_message() {
    for tool in failing_tools() {
        let (server, provider) = model([asks(&[call("a", "work", "{}")]), says("Sorry.")]).await;
        let mut conversation = hello();
        let options = ChatOptions::new().tools([tool]);
        let reply = execute(&provider, &mut conversation, options).await.unwrap();

        assert_mentions(&results(&conversation)[0], &["the tool failed", "handler_failed"]);
        assert!(!format!("{:?} {conversation:?}", sent(&server).await).contains("hunter2"));
        assert_mentions(reply.report().calls()[0].fault.as_ref().unwrap(), &[SECRET]);
    }
}

#[tokio::test]
async fn the_model_reads_the_message_if_that_is_asked_for() {
    for tool in failing_tools() {
        let (_server, provider) = model([asks(&[call("a", "work", "{}")]), says("Sorry.")]).await;
        let mut conversation = hello();
        let options = ChatOptions::new().tools([tool]).report_faults_to_model(true);
        execute(&provider, &mut conversation, options).await.unwrap();
        assert_mentions(&results(&conversation)[0], &[SECRET]);
    }
}
