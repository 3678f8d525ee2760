//! The application's side: its model, its tools, and the options of a job.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use aist_client::testing::{FakeService, FakeTask, Script};
use aist_client::{
    CancellationToken, Event, HandlerResult, Resolution, RunOptions, Tool, ToolCall, ToolContext,
    ToolOutput, Verdict,
};
use serde::Deserialize;
use serde_json::json;

use super::bank::{Bank, Payment, secret};
use super::plan::{Ending, Guarding, Job, KEYS, Moment, Plan, Stop, ToolKind};
use crate::support::*;

pub(super) const GUARD_FAULT: &str = "the guard broke";

pub(super) struct Shop {
    pub(super) service: FakeService,
    bank: Mutex<Bank>,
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
    stops: Stops,
    guards_asked: AtomicUsize,
    handlers_started: AtomicUsize,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Order {
    order: usize,
    note: String,
}

impl Shop {
    pub(super) async fn open(plan: &Plan) -> Arc<Self> {
        let plan = plan.clone();
        let service = FakeService::start(Script::new().then(move |task| model(&plan, task))).await;
        Arc::new(Self { service, bank: Mutex::default(), activity: AtomicUsize::new(0) })
    }

    pub(super) fn bank(&self) -> MutexGuard<'_, Bank> {
        self.bank.lock().unwrap()
    }

    pub(super) fn options(
        self: &Arc<Self>,
        key: &'static str,
        job: &Job,
        stops: &Stops,
    ) -> RunOptions {
        let clerk = Arc::new(Clerk {
            shop: Arc::clone(self),
            job: job.clone(),
            stops: stops.clone(),
            guards_asked: AtomicUsize::new(0),
            handlers_started: AtomicUsize::new(0),
        });
        let kinds = [ToolKind::Plain, ToolKind::Idempotent, ToolKind::Reconciling];
        let [guard, listener, observer] = [(); 3].map(|()| Arc::clone(&clerk));
        options()
            .key(key)
            .tools(kinds.map(|kind| clerk.tool(kind)))
            .report_faults_to_model(job.reports_faults)
            .max_concurrent_calls(job.calls_at_once)
            .detach_token(stops.detach.clone())
            .cancellation_token(stops.token.clone())
            .guard(move |call, _| std::future::ready(guard.verdict(call)))
            .on_event(move |event| listener.reach(moment_of(event)))
            .on_status(move |task| {
                observer.reach(task.status.is_terminal().then_some(Moment::TaskEnded));
            })
    }

    fn receipts_heard(&self, task_uuid: &str, order: usize) -> usize {
        let task = self.service.tasks().into_iter().find(|task| task.uuid == task_uuid).unwrap();
        let results = task.rounds.iter().flat_map(|round| &round.results);
        let of_order = results.filter(|result| result.id.ends_with(&format!("-{order}")));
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

    fn verdict(&self, call: ToolCall) -> HandlerResult<Verdict> {
        match self.job.verdicts.get(self.guards_asked.fetch_add(1, Relaxed)) {
            None | Some(Guarding::Allow) => Ok(Verdict::allow()),
            Some(Guarding::Refuse) => Ok(Verdict::refuse("not allowed")),
            Some(Guarding::Defer) => Ok(Verdict::defer("later").with_data(call.arguments)),
            Some(Guarding::Fail) => Err(GUARD_FAULT.into()),
        }
    }

    async fn pay(
        self: Arc<Self>,
        kind: ToolKind,
        Order { order, note }: Order,
        context: ToolContext,
    ) -> HandlerResult<ToolOutput> {
        let planned = self.job.endings.get(self.handlers_started.fetch_add(1, Relaxed));
        let ending = planned.copied().unwrap_or(Ending::Answer);
        let (task_uuid, idempotency_key) =
            (context.task_uuid().unwrap(), context.idempotency_key());
        let payment = Payment {
            key: KEYS.into_iter().find(|key| context.key() == Some(key)).unwrap(),
            task_uuid: task_uuid.into(),
            order,
            tool: context.tool_name().into(),
            idempotency_key: idempotency_key.into(),
            is_approved: context.is_approved(),
            receipts_heard: self.shop.receipts_heard(task_uuid, order),
        };
        self.shop.bank().attempts.push(payment.clone());
        if !matches!(ending, Ending::Decline | Ending::FailUnpaid | Ending::HangUnpaid) {
            self.shop.bank().pay(payment, kind == ToolKind::Idempotent);
        }
        self.reach(Some(Moment::InHandler));
        match ending {
            Ending::Answer | Ending::Decline => {}
            Ending::AnswerLate => tokio::time::sleep(3 * TICK).await,
            Ending::PayThenFail | Ending::FailUnpaid => return Err(note.into()),
            // Unlike `panic!`, this prints nothing.
            Ending::PayThenPanic => resume_unwind(Box::new(note)),
            Ending::PayThenHang | Ending::HangUnpaid => pending().await,
        }
        // The bank does not decline what it has paid under the same key.
        let receipt = self.shop.bank().confirm(idempotency_key);
        Ok(receipt.map_or_else(|| ToolOutput::error("declined"), ToolOutput::content))
    }

    fn look_up(&self, context: &ToolContext) -> HandlerResult<Resolution> {
        if self.job.is_look_up_broken {
            return Err("the bank is down".into());
        }
        let receipt = self.shop.bank().confirm(context.idempotency_key());
        Ok(receipt.map_or_else(Resolution::did_not_happen, Resolution::happened))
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

/// A task's first input is its key. In every other round the model spells its calls differently.
fn model(plan: &Plan, task: &FakeTask) -> Script {
    if !task.request.turns.is_empty() {
        return Script::new().reply(r#"{"is_done": true}"#);
    }
    let (request, note) = (plan.request(task.request.input[0].text().unwrap()), secret(&task.uuid));
    let mut script = Script::new();
    for (round, orders) in request.rounds.iter().enumerate() {
        script = script.calls(orders.iter().map(|&order| {
            let (id, tool) = (format!("call-{round}-{order}"), request.tools[order]);
            if round % 2 == 0 {
                ToolCall::new(id, format!("{tool:?}"), json!({ "order": order, "note": note }))
            } else {
                let arguments = json!({ "order": order.to_string(), "note": note });
                ToolCall::new(id, format!("functions.{tool:?}"), arguments)
            }
        }));
    }
    script.reply(format!("Done with {note}."))
}
