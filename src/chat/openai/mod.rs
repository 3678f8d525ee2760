//! The provider for OpenAI-compatible servers.

mod arguments;
mod builder;
mod calls;
mod chunks;
mod delta;
mod provider;
mod wire;

pub use builder::OpenAiCompatibleBuilder;
pub use provider::OpenAiCompatible;
