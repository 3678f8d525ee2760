//! Chooses the server that an example talks to.

mod assistant;
mod exit;

use std::env;

use aist_client::ClientBuilder;
use aist_client::testing::{FakeService, Script};

pub(crate) use exit::exit_code;

pub(crate) struct Server {
    pub(crate) builder: ClientBuilder,
    pub(crate) assistant_id: u64,
    _fake: Option<FakeService>,
}

/// The server that the `AIST_*` variables name or, with none set, a fake one that plays `script`.
pub(crate) async fn server(script: Script) -> anyhow::Result<Server> {
    let variables = ["AIST_BASE_URL", "AIST_TOKEN", "AIST_ASSISTANT_ID"];
    if variables.iter().all(|name| env::var_os(name).is_none()) {
        eprintln!("Using the fake service. For a real one, set {}.", variables.join(", "));
        let fake = FakeService::start(script).await;
        return Ok(Server { builder: fake.client_builder(), assistant_id: 1, _fake: Some(fake) });
    }
    let builder = ClientBuilder::from_env()?;
    Ok(Server { builder, assistant_id: assistant::id_from_env()?, _fake: None })
}
