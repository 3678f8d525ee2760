//! The README's program, which the install script makes this package's `main`.

use std::process::Command;

use aist_client::testing::{FakeService, Script};
use serde_json::json;

#[tokio::test]
async fn it_answers_with_the_tools_result() {
    let script = Script::new()
        .call("get_weather", json!({ "city": "Moscow" }))
        .reply_with(|task| task.outputs()[0].text().into());
    let service = FakeService::start(script).await;
    let mut program = Command::new(env!("CARGO_BIN_EXE_shop"));
    program.env("AIST_BASE_URL", service.url()).env("AIST_TOKEN", service.token());
    let output = program.output().unwrap();
    assert_eq!(output.stdout, "21 °C in Moscow\n".as_bytes(), "{output:?}");
}
