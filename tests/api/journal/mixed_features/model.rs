//! The model. It makes the calls of its plan whatever it is told, as a task and as a chat provider.

use std::sync::Mutex;

use aist_client::chat::{ChatRequest, Completion, Message, Provider};
use aist_client::testing::{FakeTask, Script};
use aist_client::{HandlerResult, ToolCall};
use serde_json::json;

use super::bank::secret;
use super::plan::{Plan, Request, Spelling};

pub(super) struct ChatModel {
    pub(super) name: String,
    rounds: Vec<Vec<ToolCall>>,
    /// The conversation as of the latest request.
    heard: Mutex<Vec<Message>>,
}

/// A task's first input is the key whose request it plays.
pub(super) fn script(plan: &Plan, task: &FakeTask) -> Script {
    let priced = Script::new().cost(f64::from(price_of(&task.uuid)));
    if !task.request.turns.is_empty() {
        return priced.reply(r#"{"is_done": true}"#);
    }
    let request = plan.request(task.request.input[0].text().unwrap());
    let script = rounds(request, &task.uuid).into_iter().fold(priced, Script::calls);
    script.reply(format!("Done with {}.", secret(&task.uuid)))
}

/// Each task costs another power of two, so a sum shows which tasks are in it.
pub(super) fn price_of(task_uuid: &str) -> u32 {
    let number: u32 = task_uuid.rsplit('-').next().unwrap().parse().unwrap();
    1 << number
}

/// Whether the call with this id asks for `order`.
pub(super) fn is_for_order(call_id: &str, order: usize) -> bool {
    call_id.ends_with(&format!("-{order}"))
}

fn rounds(request: &Request, task_uuid: &str) -> Vec<Vec<ToolCall>> {
    let call = |round: usize, order: usize, spelling| {
        let mut name = format!("{:?}", request.tools[order]);
        let mut arguments = json!({ "order": order, "amount": 10, "note": secret(task_uuid) });
        match spelling {
            Spelling::Plain => {}
            Spelling::Sloppy => {
                name = format!("functions.{name}");
                arguments["order"] = order.to_string().into();
            }
            Spelling::FloatAmount => arguments["amount"] = json!(10.0),
            Spelling::NullMemo => arguments["memo"] = json!(null),
            Spelling::BlankMemo => arguments["memo"] = json!(""),
            Spelling::Reworded => arguments["memo"] = json!(format!("try {round}")),
            Spelling::Respelled => {
                arguments = json!({ "ORDER": order, "amount": 10, "note": secret(task_uuid), "is_urgent": false });
            }
            Spelling::Commented => arguments["comment"] = json!(format!("try {round}")),
        }
        ToolCall::new(format!("call-{round}-{order}"), name, arguments)
    };
    let rounds = request.rounds.iter().enumerate();
    rounds
        .map(|(round, (orders, spelling))| {
            orders.iter().map(|order| call(round, *order, *spelling)).collect()
        })
        .collect()
}

impl ChatModel {
    pub(super) fn new(name: String, request: &Request) -> Self {
        Self { rounds: rounds(request, &name), name, heard: Mutex::default() }
    }

    pub(super) fn receipts_heard(&self, order: usize) -> usize {
        let is_receipt = |message: &&Message| {
            message.tool_call_id().is_some_and(|id| is_for_order(id, order))
                && message.text().starts_with("receipt")
        };
        self.heard.lock().unwrap().iter().filter(is_receipt).count()
    }
}

impl Provider for ChatModel {
    async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
        let round = request.messages.iter().filter(|message| message.role() == "assistant").count();
        let calls = self.rounds.get(round).cloned().unwrap_or_default();
        *self.heard.lock().unwrap() = request.messages;
        Ok(Completion::new(Message::assistant("Done.").with_tool_calls(calls)))
    }
}
