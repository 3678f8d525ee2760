//! Plain HTTP, since the crate hides the very differences that this example looks for.

use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, anyhow};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, StatusCode, Url, redirect};
use serde_json::Value;

use crate::report::one_line;

pub(crate) struct Wire {
    http: reqwest::Client,
    base_url: Url,
    token: String,
}

/// What the server answered, less the token.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) rate_limit_headers: Vec<String>,
    pub(crate) request_id_headers: Vec<&'static str>,
    body: String,
}

impl Wire {
    /// The crate has already checked both variables.
    pub(crate) fn from_env() -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(30))
            .build()?;
        let pasted = env::var("AIST_TOKEN")?;
        let token = pasted.split_whitespace().last().context("AIST_TOKEN is empty")?.into();
        Ok(Self { http, base_url: env::var("AIST_BASE_URL")?.trim().parse()?, token })
    }

    pub(crate) async fn read(&self, uuid: &str) -> anyhow::Result<Reply> {
        self.send(self.http.get(self.url(&[uuid])?), &self.token).await
    }

    pub(crate) async fn read_with_wrong_token(&self, uuid: &str) -> anyhow::Result<Reply> {
        self.send(self.http.get(self.url(&[uuid])?), "not-a-token").await
    }

    pub(crate) async fn list(&self) -> anyhow::Result<Reply> {
        let mut url = self.url(&[])?;
        url.query_pairs_mut().append_pair("per_page", "1");
        self.send(self.http.get(url), &self.token).await
    }

    /// `path` is what follows `/api/tasks`.
    pub(crate) async fn post(&self, path: &[&str], body: &Value) -> anyhow::Result<Reply> {
        let request = self.http.post(self.url(path)?).header(CONTENT_TYPE, "application/json");
        self.send(request.body(body.to_string()), &self.token).await
    }

    pub(crate) async fn upload(
        &self,
        name: &'static str,
        media_type: &str,
        content: &'static [u8],
    ) -> anyhow::Result<Reply> {
        let file = Part::bytes(content).file_name(name).mime_str(media_type)?;
        let request =
            self.http.post(self.url_of("files", &[])?).multipart(Form::new().part("file", file));
        self.send(request, &self.token).await
    }

    fn url(&self, path: &[&str]) -> anyhow::Result<Url> {
        self.url_of("tasks", path)
    }

    fn url_of(&self, collection: &str, path: &[&str]) -> anyhow::Result<Url> {
        let mut url = self.base_url.clone();
        url.set_path(self.base_url.path().trim_end_matches('/'));
        url.path_segments_mut()
            .map_err(|()| anyhow!("AIST_BASE_URL cannot have a path"))?
            .extend(["api", collection].iter().chain(path));
        Ok(url)
    }

    async fn send(&self, request: RequestBuilder, token: &str) -> anyhow::Result<Reply> {
        let redact = |text: String| text.replace(&self.token, "[token]");
        let request = request.bearer_auth(token).header(ACCEPT, "application/json");
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let rate_limit_headers = (response.headers().iter())
            .filter(|(name, _)| name.as_str().replace('-', "").contains("ratelimit"))
            .map(|(name, value)| redact(format!("{name}: {value:?}")))
            .collect();
        let names = ["x-request-id", "request-id"].into_iter();
        let request_id_headers =
            names.filter(|name| response.headers().contains_key(*name)).collect();
        let status = response.status();
        let body = redact(response.text().await.map_err(reqwest::Error::without_url)?);
        Ok(Reply { status, rate_limit_headers, request_id_headers, body })
    }
}

impl Reply {
    /// The body of a success.
    pub(crate) fn json(&self) -> anyhow::Result<Value> {
        anyhow::ensure!(self.status.is_success(), "{self}");
        serde_json::from_str(&self.body).with_context(|| self.to_string())
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = if self.body.is_empty() { "with no body".into() } else { one_line(&self.body) };
        write!(f, "HTTP {} {body}", self.status.as_u16())
    }
}
