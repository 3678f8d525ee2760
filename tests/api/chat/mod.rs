//! The chat loop, and its provider.

mod context;
mod cycle;
mod faults;
mod live;
mod loaded_conversations;
mod provider;
mod quirks;
mod replies;
mod sending_again;
mod stopping;
mod streamed_calls;
mod streaming;
