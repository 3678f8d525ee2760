//! The application's side: its tools, and the options of a job.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use aist_client::chat::ChatOptions;
use aist_client::testing::{FakeService, Script};
use aist_client::{
    CancellationToken, Cleanup, Event, HandlerResult, Resolution, RunOptions, Tool, ToolCall,
    ToolContext, ToolOutput, Verdict,
};
use serde::Deserialize;

use super::bank::{Bank, Payment, secret};
use super::model::{ChatModel, is_for_order, script};
use super::plan::{Ending, Guarding, Job, Keyless, Moment, Plan, Request, Stop, ToolKind};
use crate::support::*;

pub(super) const GUARD_FAULT: &str = "the guard broke";

pub(super) struct Shop {
    pub(super) service: FakeService,
    bank: Mutex<Bank>,
    chats: Mutex<Vec<Arc<ChatModel>>>,
    /// The tasks that runs with no key have kept for a resume.
    pub(super) kept_tasks: Log<String>,
    /// Goes up with each event and each poll, so it stands still once all jobs have ended or are stuck.
    pub(super) activity: AtomicUsize,
}

/// The three ways to stop one job.
#[derive(Clone, Default)]
pub(super) struct Stops {
    pub(super) drop: CancellationToken,
    detach: CancellationToken,
    token: CancellationToken,
}

/// One job, as its tools see it.
struct Clerk {
    shop: Arc<Shop>,
    job: Job,
    /// `None` if the job has a key, or approves a call.
    keyless: Option<Keyless>,
    stops: Stops,
    guards_asked: AtomicUsize,
    handlers_started: AtomicUsize,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Arguments {
    order: usize,
    amount: f64,
    note: String,
    memo: Option<String>,
}

impl Shop {
    pub(super) async fn open(plan: &Plan) -> Arc<Self> {
        let plan = plan.clone();
        let service = FakeService::start(Script::new().then(move |task| script(&plan, task))).await;
        Arc::new(Self {
            service,
            bank: Mutex::default(),
            chats: Mutex::default(),
            kept_tasks: Log::new(),
            activity: AtomicUsize::new(0),
        })
    }

    pub(super) fn bank(&self) -> MutexGuard<'_, Bank> {
        self.bank.lock().unwrap()
    }

    pub(super) fn options(
        self: &Arc<Self>,
        keyless: Option<Keyless>,
        job: &Job,
        stops: &Stops,
    ) -> RunOptions {
        let clerk = Clerk::new(self, keyless, job, stops);
        let guard = Arc::clone(&clerk);
        let listener = Arc::clone(&clerk);
        let observer = Arc::clone(&clerk);
        options()
            .tools(clerk.tools())
            .report_faults_to_model(job.reports_faults)
            .max_concurrent_calls(job.calls_at_once)
            .detach_token(stops.detach.clone())
            .cancellation_token(stops.token.clone())
            .guard(move |call, _| Arc::clone(&guard).verdict(call))
            .on_event(move |event| listener.hear(event))
            .on_status(move |task| {
                observer.reach(task.status.is_terminal().then_some(Moment::TaskEnded));
            })
    }

    pub(super) fn chat_options(self: &Arc<Self>, job: &Job, stops: &Stops) -> ChatOptions {
        let clerk = Clerk::new(self, Some(Keyless::Chat), job, stops);
        let guard = Arc::clone(&clerk);
        ChatOptions::new()
            .tools(clerk.tools())
            .report_faults_to_model(job.reports_faults)
            .max_concurrent_calls(job.calls_at_once)
            .cancellation_token(stops.token.clone())
            .guard(move |call, _| Arc::clone(&guard).verdict(call))
            .on_event(move |event| clerk.hear(event))
    }

    pub(super) fn new_chat(&self, request: &Request) -> Arc<ChatModel> {
        let mut chats = self.chats.lock().unwrap();
        let chat = Arc::new(ChatModel::new(format!("chat-{}.", chats.len()), request));
        chats.push(Arc::clone(&chat));
        chat
    }

    pub(super) fn receipts_heard(&self, task_uuid: &str, order: usize) -> usize {
        if let Some(chat) = self.chats.lock().unwrap().iter().find(|chat| chat.name == task_uuid) {
            return chat.receipts_heard(order);
        }
        let task = self.service.tasks().into_iter().find(|task| task.uuid == task_uuid).unwrap();
        let results = task.rounds.iter().flat_map(|round| &round.results);
        let of_order = results.filter(|result| is_for_order(&result.id, order));
        of_order.filter(|result| !result.output.is_error()).count()
    }
}

impl Stops {
    pub(super) fn fire(&self, stop: Stop) {
        match stop {
            Stop::Drop => self.drop.cancel(),
            Stop::Detach => self.detach.cancel(),
            Stop::Token => self.token.cancel(),
        }
    }
}

impl Clerk {
    fn new(shop: &Arc<Shop>, keyless: Option<Keyless>, job: &Job, stops: &Stops) -> Arc<Self> {
        Arc::new(Self {
            shop: Arc::clone(shop),
            job: job.clone(),
            keyless,
            stops: stops.clone(),
            guards_asked: AtomicUsize::new(0),
            handlers_started: AtomicUsize::new(0),
        })
    }

    fn tools(self: &Arc<Self>) -> [Tool; 3] {
        [ToolKind::Plain, ToolKind::Idempotent, ToolKind::Reconciling].map(|kind| self.tool(kind))
    }

    fn tool(self: &Arc<Self>, kind: ToolKind) -> Tool {
        let clerk = Arc::clone(self);
        let mut tool = Tool::typed(format!("{kind:?}"), "", move |order, context: ToolContext| {
            Arc::clone(&clerk).pay(kind, order, context)
        });
        if self.job.has_tool_timeout {
            tool = tool.timeout(4 * TICK);
        }
        let clerk = Arc::clone(self);
        match kind {
            ToolKind::Plain => tool,
            ToolKind::Idempotent => tool.idempotent(),
            ToolKind::Reconciling => {
                tool.reconcile(move |_, context| std::future::ready(clerk.look_up(&context)))
            }
        }
    }

    async fn verdict(self: Arc<Self>, call: ToolCall) -> HandlerResult<Verdict> {
        match self.job.verdicts.get(self.guards_asked.fetch_add(1, Relaxed)) {
            None | Some(Guarding::Allow) => Ok(Verdict::allow()),
            Some(Guarding::AllowLate) => {
                tokio::time::sleep(12 * TICK).await;
                Ok(Verdict::allow())
            }
            Some(Guarding::Hang) => pending().await,
            Some(Guarding::Refuse) => Ok(Verdict::refuse("not allowed")),
            Some(Guarding::Defer) => Ok(Verdict::defer("later").with_data(call.arguments)),
            Some(Guarding::Fail) => Err(GUARD_FAULT.into()),
        }
    }

    async fn pay(
        self: Arc<Self>,
        kind: ToolKind,
        Arguments { order, amount, note, memo }: Arguments,
        context: ToolContext,
    ) -> HandlerResult<ToolOutput> {
        let planned = self.job.endings.get(self.handlers_started.fetch_add(1, Relaxed));
        let ending = planned.copied().unwrap_or(Ending::Answer);
        assert_eq!((amount, memo), (10.0, None));
        let task_uuid = note.strip_prefix(&secret("")).unwrap();
        let idempotency_key = context.idempotency_key();
        let payment = Payment {
            key: context.key().map(Into::into),
            task_uuid: task_uuid.into(),
            is_journaled: matches!(self.keyless, None | Some(Keyless::WithJournal)),
            order,
            tool: context.tool_name().into(),
            idempotency_key: idempotency_key.into(),
            receipts_heard: self.shop.receipts_heard(task_uuid, order),
        };
        self.shop.bank().attempts.push(payment.clone());
        if !matches!(ending, Ending::Decline | Ending::FailUnpaid | Ending::HangUnpaid) {
            self.shop.bank().pay(payment, kind == ToolKind::Idempotent);
        }
        self.reach(Some(Moment::InHandler));
        match ending {
            Ending::Answer => {}
            // A busy bank says so even if it has paid under this key before.
            Ending::Decline => return Ok(ToolOutput::error("the bank is busy")),
            Ending::AnswerLate => tokio::time::sleep(3 * TICK).await,
            Ending::PayThenFail | Ending::FailUnpaid => return Err(note.into()),
            // Unlike `panic!`, this prints nothing.
            Ending::PayThenPanic => resume_unwind(Box::new(note)),
            Ending::PayThenHang | Ending::HangUnpaid => pending().await,
        }
        Ok(ToolOutput::content(self.shop.bank().confirm(idempotency_key).unwrap()))
    }

    fn look_up(&self, context: &ToolContext) -> HandlerResult<Resolution> {
        if self.job.is_look_up_broken {
            return Err("the bank is down".into());
        }
        let receipt = self.shop.bank().confirm(context.idempotency_key());
        Ok(receipt.map_or_else(Resolution::did_not_happen, Resolution::happened))
    }

    fn hear(&self, event: &Event) {
        if let Event::Cleanup { uuid: Some(uuid), outcome: Cleanup::Kept, .. } = event
            && self.keyless.is_some()
        {
            self.shop.kept_tasks.push(uuid.clone());
        }
        self.reach(moment_of(event));
    }

    fn reach(&self, moment: Option<Moment>) {
        self.shop.activity.fetch_add(1, Relaxed);
        if let Some((stop, planned)) = self.job.stop
            && moment == Some(planned)
        {
            self.stops.fire(stop);
        }
    }
}

fn moment_of(event: &Event) -> Option<Moment> {
    match event {
        Event::Queued { .. } => Some(Moment::Queued),
        Event::Created { .. } => Some(Moment::Created),
        Event::ToolFinished { .. } => Some(Moment::ToolFinished),
        Event::ResultsSent { .. } => Some(Moment::ResultsSent),
        _ => None,
    }
}
