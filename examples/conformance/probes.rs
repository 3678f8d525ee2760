//! Requests that the crate would never send, and replies that it would even out.

use aist_client::{Task, TaskRequest, TaskStatus, ToolDefinition, text_input};
use anyhow::Context;
use serde_json::{Value, json};

use crate::report::{finding, one_line, shape};
use crate::tasks::{CANCEL_REASON, OwnTasks, Reading};
use crate::wire::{Reply, Wire};

const NO_SUCH_TASK: &str = "00000000-0000-4000-8000-000000000000";
const TWO_ROUNDS: &str = "This is a test of your tools. Call `ping` and `pong` together, in one step. \
    When both have answered, call `ping` once more. Then say: done.";

/// The start and the end of a JPEG, by which a server would tell its type.
const TINY_JPEG: &[u8] = b"\xFF\xD8\xFF\xE0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0\xFF\xD9";

const ARGUMENTS: &str = "`arguments` of a call without parameters";
const BLANK_TEXT: &str = "Whether blank text is accepted";
const EMPTY_OBJECT: &str = "Whether `{}` in a schema reaches the model as `{}`";
const REQUEST_ID: &str = "Whether a reply has a request id";
const ERROR_BODIES: &str = "The shape of error bodies";
const PARTIAL_ANSWER: &str = "Whether a partial answer is accepted";
const REPLY_BODIES: &str = "The reply bodies of `tool-results` and `cancel`";

pub(crate) async fn run(
    wire: &Wire,
    tasks: &mut OwnTasks<'_>,
    assistant_id: u64,
) -> anyhow::Result<()> {
    let tools = ["ping", "pong"].map(|name| ToolDefinition::new(name, "Answers.", no_parameters()));
    let request = TaskRequest::new(assistant_id, [text_input(TWO_ROUNDS)]).client_tools(tools);
    let mut probes = Probes { wire, tasks, request: json!(request) };

    probes.list().await?;
    probes.refusals().await?;
    let reply = wire.upload("conformance.jpeg", "image/jpeg", TINY_JPEG).await?;
    finding("Whether `.jpeg` is accepted", format!("an upload of that name gets {reply}"));
    probes.blank_description().await?;
    if !probes.rounds().await? {
        let rest = "a task ended with no call, so what is not shown above was not tried";
        finding("Tool calls", rest);
    }
    let statuses = &probes.tasks.statuses_seen;
    finding("The name of the working status", format!("the statuses seen were {statuses:?}"));
    Ok(())
}

fn no_parameters() -> Value {
    json!({ "type": "object", "properties": {} })
}

struct Probes<'a, 'b> {
    wire: &'a Wire,
    tasks: &'a mut OwnTasks<'b>,
    request: Value,
}

impl Probes<'_, '_> {
    async fn list(&self) -> anyhow::Result<()> {
        let reply = self.wire.list().await?;
        anyhow::ensure!(reply.status != 401, "check that AIST_TOKEN has not expired: {reply}");
        // The shape alone, since the list has the account's other tasks in it.
        let envelope = reply.json().map_or_else(|_| reply.to_string(), |list| shape(&list));
        finding("The list's envelope and paging", envelope);
        let read = self.tasks.client.list_tasks(1).await;
        // The error's message would quote the reply.
        let read = read.map_or_else(
            |_| "cannot read it".into(),
            |tasks| format!("reads {} of 1", tasks.len()),
        );
        finding("The list's envelope and paging", format!("`list_tasks` {read}"));
        finding(REQUEST_ID, format!("the list has the headers {:?}", reply.request_id_headers));
        finding("Rate limits", format!("the list's headers name {:?}", reply.rate_limit_headers));
        Ok(())
    }

    async fn refusals(&mut self) -> anyhow::Result<()> {
        let reply = self.wire.read_with_wrong_token(NO_SUCH_TASK).await?;
        finding(ERROR_BODIES, format!("a wrong token gets {reply}"));
        let reply = self.wire.read(NO_SUCH_TASK).await?;
        finding(ERROR_BODIES, format!("an unknown task gets {reply}"));
        finding(REQUEST_ID, format!("that error has the headers {:?}", reply.request_id_headers));
        let (reply, _) = self.tasks.create(&json!({})).await?;
        finding(ERROR_BODIES, format!("a create with no fields gets {reply}"));
        Ok(())
    }

    async fn blank_description(&mut self) -> anyhow::Result<()> {
        let mut request = self.request.clone();
        request["client_tools"][0]["description"] = "".into();
        let (reply, uuid) = self.tasks.create(&request).await?;
        finding(BLANK_TEXT, format!("a blank description gets {reply}"));
        if let Some(uuid) = uuid {
            for which in ["a cancel", "a second cancel"] {
                let reason = json!({ "reason": CANCEL_REASON });
                let reply = self.wire.post(&[&uuid, "cancel"], &reason).await?;
                finding(REPLY_BODIES, format!("{which} gets {reply}"));
            }
        }
        Ok(())
    }

    /// Whether the model played along.
    async fn rounds(&mut self) -> anyhow::Result<bool> {
        let Some(mut reading) = self.new_interrupt().await? else {
            finding(EMPTY_OBJECT, r#"a tool with `"properties": {}` was not called"#);
            return Ok(false);
        };
        finding(EMPTY_OBJECT, r#"a tool with `"properties": {}` was accepted and called"#);
        let arguments = reading.json["pending_tool_calls"][0].get("arguments");
        finding(ARGUMENTS, arguments.map_or_else(|| "absent".into(), Value::to_string));

        if let [first, _, ..] = reading.task.pending_tool_calls.as_slice() {
            let results = [json!({ "id": first.id, "content": "ok" })];
            let reply = self.submit(&reading.task, &results).await?;
            finding(PARTIAL_ANSWER, format!("one result for several calls gets {reply}"));
            let Some(next) = self.interrupt_after(&reading, &reply).await? else {
                return Ok(false);
            };
            reading = next;
        } else {
            finding(PARTIAL_ANSWER, "not tried: the model made one call only");
        }

        let blank = results(&reading.task, &[("content", ""), ("error", "")]);
        let reply = self.submit(&reading.task, &blank).await?;
        finding(BLANK_TEXT, format!("{} gets {reply}", json!(blank)));
        let Some(reading) = self.interrupt_after(&reading, &reply).await? else { return Ok(false) };

        let long = results(&reading.task, &[("error", &"x".repeat(20_001))]);
        let reply = self.submit(&reading.task, &long).await?;
        finding("Whether a long tool error is accepted", format!("20,001 characters get {reply}"));
        let Some(reading) = self.interrupt_after(&reading, &reply).await? else { return Ok(false) };

        self.whole_answer(&reading.task).await?;
        Ok(true)
    }

    async fn whole_answer(&mut self, task: &Task) -> anyhow::Result<()> {
        let reply = self.submit(task, &results(task, &[("content", "ok")])).await?;
        anyhow::ensure!(reply.status.is_success(), "a whole answer gets {reply}");
        finding(REPLY_BODIES, format!("a whole answer gets {reply}"));

        let has_moved_on = |now: &Task| {
            now.status != TaskStatus::INTERRUPTED
                || now.pending_tool_calls != task.pending_tool_calls
        };
        let is_fresh = has_moved_on(&self.tasks.read(&task.uuid).await?.task);
        let age = if is_fresh { "was fresh" } else { "still showed the answered calls" };
        finding(
            "Whether a poll can show an earlier state",
            format!("the read right after the answer {age}"),
        );

        let next = self.tasks.wait(&task.uuid, |now| has_moved_on(now) && has_calls(now)).await?;
        let [first, second] = [task, &next.task]
            .map(|task| task.pending_tool_calls.iter().map(|call| &call.id).collect::<Vec<_>>());
        finding(
            "Whether call ids repeat within a task",
            format!("the ids were {first:?}, then {second:?}"),
        );
        Ok(())
    }

    async fn new_interrupt(&mut self) -> anyhow::Result<Option<Reading>> {
        let (reply, uuid) = self.tasks.create(&self.request).await?;
        let uuid = uuid.with_context(|| format!("a task cannot be created: {reply}"))?;
        let reading = self.tasks.wait(&uuid, has_calls).await?;
        if let Some(error) = &reading.task.error {
            finding("Tool calls", format!("a task with tools failed: {}", one_line(error)));
        }
        Ok(Some(reading).filter(|reading| has_calls(&reading.task)))
    }

    /// A refused answer leaves the round as it was, which saves a task.
    async fn interrupt_after(
        &mut self,
        last: &Reading,
        reply: &Reply,
    ) -> anyhow::Result<Option<Reading>> {
        if reply.status.is_client_error() {
            let reading = self.tasks.read(&last.task.uuid).await?;
            if has_calls(&reading.task) {
                return Ok(Some(reading));
            }
        }
        self.new_interrupt().await
    }

    async fn submit(&self, task: &Task, results: &[Value]) -> anyhow::Result<Reply> {
        self.wire.post(&[&task.uuid, "tool-results"], &json!({ "tool_results": results })).await
    }
}

fn has_calls(task: &Task) -> bool {
    task.status == TaskStatus::INTERRUPTED && !task.pending_tool_calls.is_empty()
}

/// One result per call, with each of `answers` (a field and its text) in turn.
fn results(task: &Task, answers: &[(&str, &str)]) -> Vec<Value> {
    let calls = task.pending_tool_calls.iter().zip(answers.iter().cycle());
    calls.map(|(call, &(field, text))| json!({ "id": call.id, field: text })).collect()
}
