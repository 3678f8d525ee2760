//! The service's rules: one account, its token and its tasks.

use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::assistant::Assistant;
use super::bodies::{self, Refusal};
use super::{Route, Script};
use crate::task::TaskStatus;

const MAX_ACTIVE_TASKS: usize = 5;

type Answer = Result<ResponseTemplate, Refusal>;

pub(super) struct Account {
    pub(super) token: String,
    script: Script,
    assistants: Vec<Assistant>,
}

impl Account {
    pub(super) fn new(script: Script) -> Self {
        Self { token: "fake-service-token".into(), script, assistants: Vec::new() }
    }

    /// One per task, oldest first, all up to date.
    pub(super) fn assistants(&mut self) -> &mut [Assistant] {
        self.assistants.iter_mut().for_each(Assistant::catch_up);
        &mut self.assistants
    }

    /// A read shows the task as it was `staleness` changes ago.
    pub(super) fn answer(
        &mut self,
        route: Route,
        id: &str,
        request: &Request,
        staleness: usize,
    ) -> Answer {
        let authorization = request.headers.get("authorization");
        if authorization.is_none_or(|value| *value != format!("Bearer {}", self.token)) {
            return Err(Refusal::new(401, "the token is missing or wrong"));
        }
        match route {
            Route::CreateTask => self.create(&request.body),
            Route::GetTask => Ok(reply(200, &self.find(id)?.view(staleness))),
            Route::SubmitToolResults => self.submit(id, &request.body),
            Route::CancelTask => self.cancel(id, &request.body),
            Route::CancelInterruptedTasks => self.cancel_interrupted(&request.body),
        }
    }

    fn find(&mut self, uuid: &str) -> Result<&mut Assistant, Refusal> {
        let found = self.assistants().iter_mut().find(|assistant| assistant.task.uuid == uuid);
        found.ok_or_else(|| Refusal::new(404, "no such task"))
    }

    fn create(&mut self, body: &[u8]) -> Answer {
        let request = bodies::task_request(body)?;
        let active = self.assistants().iter().filter(|other| !other.task.status.is_terminal());
        if active.count() >= MAX_ACTIVE_TASKS {
            return Err(Refusal::new(429, "too many active tasks"));
        }
        let uuid = format!("00000000-0000-4000-8000-{:012}", self.assistants.len() + 1);
        let assistant = Assistant::new(uuid, request, self.script.clone());
        let created = reply(201, &assistant.view(0));
        self.assistants.push(assistant);
        Ok(created)
    }

    fn submit(&mut self, uuid: &str, body: &[u8]) -> Answer {
        let results = bodies::tool_results(body)?;
        let assistant = self.find(uuid)?;
        if assistant.task.status != TaskStatus::INTERRUPTED {
            return Err(Refusal::new(409, "the task is not interrupted"));
        }
        let mut wanted: Vec<_> = assistant.pending_calls().iter().map(|call| &call.id).collect();
        let mut given: Vec<_> = results.iter().map(|result| &result.id).collect();
        wanted.sort();
        given.sort();
        if wanted != given {
            return Err(Refusal::malformed(format!(
                "expected results for {wanted:?}, got {given:?}"
            )));
        }
        assistant.accept(results);
        Ok(ResponseTemplate::new(204))
    }

    fn cancel(&mut self, uuid: &str, body: &[u8]) -> Answer {
        let reason = bodies::cancel_reason(body)?;
        let assistant = self.find(uuid)?;
        if assistant.task.status.is_terminal() {
            return Err(Refusal::new(409, "the task has already ended"));
        }
        assistant.end(TaskStatus::CANCELED, reason);
        Ok(ResponseTemplate::new(204))
    }

    fn cancel_interrupted(&mut self, body: &[u8]) -> Answer {
        let reason = bodies::cancel_reason(body)?;
        let mut canceled = 0;
        for assistant in self.assistants() {
            if assistant.task.status == TaskStatus::INTERRUPTED {
                assistant.end(TaskStatus::CANCELED, reason.clone());
                canceled += 1;
            }
        }
        Ok(reply(200, &json!({ "canceled": canceled })))
    }
}

fn reply(status: u16, body: &Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}
