//! `GET /api/tasks`, whose envelope is not documented.

use serde_json::Value;

use super::Client;
use super::tasks::check_output;
use crate::context::RunContext;
use crate::error::Result;
use crate::http::{Reply, Request};
use crate::task::Task;
use crate::task::php::list_items;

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
        let mut url = self.shared.tasks_url.join(&[])?;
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
    let (name, entries) = find_list(&body).map_err(|problem| reply.misshapen(".", &problem))?;
    let read = |(index, entry): (usize, &Value)| {
        let task: Task = serde_path_to_error::deserialize(entry).map_err(|error| {
            reply
                .misshapen(&format!("{name}[{index}].{}", error.path()), &error.inner().to_string())
        })?;
        check_output(&task, reply).map(|()| task)
    };
    entries.into_iter().enumerate().map(read).collect()
}

/// Returns the key that has the list, which is empty for a bare list, and the list's entries.
fn find_list(body: &Value) -> Result<(&str, Vec<&Value>), String> {
    if let Some(entries) = list_items(body).filter(|entries| body.is_array() || !entries.is_empty())
    {
        return Ok(("", entries));
    }
    let fields = body.as_object().ok_or("it is neither a list nor an object")?;
    let mut lists = fields
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), list_items(value)?)))
        .filter(|(_, entries)| entries.first().copied().is_some_and(resembles_a_task));
    match (lists.next(), lists.next()) {
        (Some(only), None) => Ok(only),
        (None, _) if fields.values().any(|value| value.as_array().is_some_and(Vec::is_empty)) => {
            Ok(("", Vec::new()))
        }
        _ => Err(format!(
            "not exactly one of its keys has an array of tasks: {:?}",
            fields.keys().collect::<Vec<_>>()
        )),
    }
}

fn resembles_a_task(entry: &Value) -> bool {
    ["uuid", "id", "status"].iter().any(|field| entry.get(field).is_some())
}
