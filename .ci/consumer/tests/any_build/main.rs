//! The crate behaves the same beside other dependencies. The install script copies these modules here.

mod certificates;
mod client_certificates;
mod encodings;
mod proxies;
#[expect(dead_code, reason = "these tests need only a part of it")]
mod support;
mod tls;
