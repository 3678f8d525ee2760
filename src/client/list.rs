//! `GET /api/tasks`, whose envelope is not documented.

use serde_json::Value;

use super::Client;
use crate::context::RunContext;
use crate::error::Result;
use crate::http::{Reply, Request};
use crate::task::Task;

impl Client {
    /// Lists up to `per_page` of the account's tasks.
    ///
    /// How the service orders and pages them is unconfirmed, so this is one page, as it comes.
    ///
    /// # Errors
    ///
    /// As [`get_task`](Self::get_task), and [`Decode`](crate::ErrorKind::Decode), showing the keys,
    /// unless the reply is an array of tasks or an object with exactly one.
    pub async fn list_tasks(&self, per_page: u32) -> Result<Vec<Task>> {
        let mut url = self.shared.base_url.join(&["api", "tasks"])?;
        url.query_pairs_mut().append_pair("per_page", &per_page.to_string());
        let request = Request::get(url);
        self.shared
            .http
            .fetch_with(&request, &RunContext::default(), |reply| read_list(&reply))
            .await
    }
}

fn read_list(reply: &Reply<'_>) -> Result<Vec<Task>> {
    let body: Value = reply.json()?;
    let Some(fields) = body.as_object() else { return reply.json() };
    let mut lists = fields.iter().filter(|(_, value)| value.get(0).is_some_and(resembles_a_task));
    match (lists.next(), lists.next()) {
        (Some((name, list)), None) => serde_path_to_error::deserialize(list).map_err(|error| {
            reply.misshapen(&format!("{name}{}", error.path()), &error.inner().to_string())
        }),
        (None, _) if fields.values().any(|value| value.as_array().is_some_and(Vec::is_empty)) => {
            Ok(Vec::new())
        }
        _ => {
            let problem = format!(
                "not exactly one of its keys has an array of tasks: {:?}",
                fields.keys().collect::<Vec<_>>()
            );
            Err(reply.misshapen(".", &problem))
        }
    }
}

fn resembles_a_task(entry: &Value) -> bool {
    ["uuid", "id", "status"].iter().any(|field| entry.get(field).is_some())
}
