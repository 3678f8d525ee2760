//! A request that can be sent more than once.

use reqwest::{Method, Url};
use serde::Serialize;
use tokio_util::bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::text::excerpt;

pub(crate) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) json: Option<Bytes>,
}

impl Request {
    pub(crate) fn get(url: Url) -> Self {
        Self { method: Method::GET, url, json: None }
    }

    pub(crate) fn post(url: Url) -> Self {
        Self { method: Method::POST, ..Self::get(url) }
    }

    pub(crate) fn json(mut self, body: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(body).map_err(|error| {
            Error::invalid_input("the request cannot be written as JSON").caused_by(error)
        })?;
        self.json = Some(json.into());
        Ok(self)
    }

    pub(crate) fn route(&self) -> String {
        format!("{} {}", self.method, excerpt(self.url.path()))
    }

    pub(super) fn failed(&self, error: reqwest::Error) -> Error {
        let route = self.route();
        let kind = if error.is_connect() {
            ErrorKind::Connect { route, origin: self.url.origin().ascii_serialization() }
        } else if error.is_builder() {
            ErrorKind::InvalidInput { message: format!("{route}: the request cannot be built") }
        } else {
            ErrorKind::Transport { route }
        };
        Error::new(kind).caused_by(error.without_url())
    }
}
