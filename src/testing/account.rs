//! The service's rules: one account, with its token, tasks and files.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::assistant::Assistant;
use super::bodies::{self, Refusal};
use super::{FakeFile, Route, Script};
use crate::task::{Item, TaskStatus};

const MAX_ACTIVE_TASKS: usize = 5;

/// Shaped like a JWT, since some clients check that: `{"alg":"HS256","typ":"JWT"}`,
/// `{"sub":"fake"}`, and a signature that is only the word.
const TOKEN: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiJmYWtlIn0.c2lnbmF0dXJl";

type Answer = Result<ResponseTemplate, Refusal>;

pub(super) struct Account {
    pub(super) token: String,
    pub(super) has_unique_call_ids: bool,
    pub(super) uploads: Vec<FakeFile>,
    storage_url: String,
    /// Random, since a journal may outlive one fake service, and must not meet a uuid twice.
    uuid_prefix: String,
    script: Script,
    assistants: Vec<Assistant>,
}

impl Account {
    pub(super) fn new(script: Script, base_url: &str) -> Self {
        Self {
            token: TOKEN.into(),
            has_unique_call_ids: false,
            uploads: Vec::new(),
            storage_url: format!("{base_url}/storage"),
            uuid_prefix: random_uuid_prefix(),
            script,
            assistants: Vec::new(),
        }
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
        self.check_token(route, request)?;
        match route {
            Route::CreateTask => self.create(&request.body),
            Route::GetTask => Ok(reply(200, &self.find(id)?.view(staleness))),
            Route::SubmitToolResults => self.submit(id, &request.body),
            Route::CancelTask => self.cancel(id, &request.body),
            Route::CancelInterruptedTasks => self.cancel_interrupted(&request.body),
            Route::UploadFile => self.upload(request),
            Route::GetStorageBase => Ok(reply(200, &json!({ "url": self.storage_url }))),
            Route::DownloadFile => self.download(id),
            Route::ListTasks => Ok(self.list(request)),
        }
    }

    fn check_token(&self, route: Route, request: &Request) -> Result<(), Refusal> {
        match (route, request.headers.get("authorization")) {
            (Route::DownloadFile, None) => Ok(()),
            (Route::DownloadFile, Some(_)) => Err(Refusal::new(400, "storage must get no token")),
            (_, Some(value)) if *value == format!("Bearer {}", self.token) => Ok(()),
            _ => Err(Refusal::new(401, "the token is missing or wrong")),
        }
    }

    fn list(&mut self, request: &Request) -> ResponseTemplate {
        let per_page = request.url.query_pairs().find(|(name, _)| name == "per_page");
        let count = per_page.and_then(|(_, count)| count.parse().ok()).unwrap_or(usize::MAX);
        let newest = self.assistants().iter().rev().take(count);
        reply(
            200,
            &json!({ "data": newest.map(|assistant| assistant.view(0)).collect::<Vec<_>>() }),
        )
    }

    fn upload(&mut self, request: &Request) -> Answer {
        let file = FakeFile::from_upload((self.uploads.len() + 1).to_string(), request)?;
        let created = reply(201, file.item().as_json());
        self.uploads.push(file);
        Ok(created)
    }

    fn download(&self, id: &str) -> Answer {
        let outputs = self.assistants.iter().flat_map(|assistant| &assistant.output_files);
        let file = self.uploads.iter().chain(outputs).find(|file| file.id == id);
        let file = file.ok_or_else(|| Refusal::new(404, "no such file"))?;
        Ok(ResponseTemplate::new(200).set_body_bytes(&*file.content))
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
        let uuid = format!("{}-{:012}", self.uuid_prefix, self.assistants.len() + 1);
        let uploaded = |item: &Item| self.uploads.iter().find(|file| file.item() == *item).cloned();
        let files = request.input.iter().filter_map(uploaded).collect();
        let mut assistant = Assistant::new(uuid, request, files, self.script.clone());
        if self.has_unique_call_ids {
            assistant.call_id_prefix = format!("call-{}", self.assistants.len() + 1);
        }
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

/// The first four groups of a version 4 UUID.
fn random_uuid_prefix() -> String {
    let bits = RandomState::new().hash_one(());
    format!("{:08x}-{:04x}-4{:03x}-8000", bits >> 32, (bits >> 16) & 0xffff, bits & 0xfff)
}
