//! Behaviour through the public API, over real HTTP. The folders mirror those of `src/`, and have one file
//! for each behaviour. They make one binary, since linking is most of the time that tests take.

mod chat;
mod client;
mod examples;
mod http;
mod journal;
mod mcp;
mod run;
mod support;
mod task;
mod testing;
mod tool;
