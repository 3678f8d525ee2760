//! The chat model that the `CHAT_*` variables name.

use std::env;

use aist_client::chat::OpenAiCompatible;
use anyhow::Context;

pub(crate) const VARIABLES: [&str; 3] = ["CHAT_BASE_URL", "CHAT_MODEL", "CHAT_API_KEY"];

/// `None` if none of the variables is set.
pub(crate) fn from_env() -> anyhow::Result<Option<OpenAiCompatible>> {
    if VARIABLES.iter().all(|name| env::var_os(name).is_none()) {
        return Ok(None);
    }
    let needed = |name| env::var(name).with_context(|| format!("{name} is needed too"));
    let builder = OpenAiCompatible::builder(needed("CHAT_BASE_URL")?, needed("CHAT_MODEL")?)
        .api_key(env::var("CHAT_API_KEY").unwrap_or_default())
        .extra_field("temperature", 0);
    Ok(Some(builder.build()?))
}
