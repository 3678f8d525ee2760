//! The assistant that an example asks on a real server.

use anyhow::Context;

pub(crate) fn id_from_env() -> anyhow::Result<u64> {
    let id = std::env::var("AIST_ASSISTANT_ID").context("AIST_ASSISTANT_ID is needed too")?;
    id.trim().parse().context("AIST_ASSISTANT_ID must be a whole number")
}
