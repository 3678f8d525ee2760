//! One job on the application's side: its tools and its options.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aist_client::chat::ChatOptions;
use aist_client::{
    CancellationToken, Cleanup, Error, Event, HandlerResult, Resolution, Result, RunOptions,
    RunReport, Tool, ToolCall, ToolContext, ToolOutcome, ToolOutput, Verdict,
};
use serde::Deserialize;

use super::bank::{Payment, secret};
use super::plan::{Ending, Guarding, Job, Keyless, Moment, Stop, ToolKind};
use super::reports::{check_costs, check_report};
use super::shop::Shop;
use crate::support::*;

pub(super) const GUARD_FAULT: &str = "the guard broke";

/// The three ways to stop one job.
#[derive(Clone, Default)]
pub(super) struct Stops {
    pub(super) drop: CancellationToken,
    detach: CancellationToken,
    token: CancellationToken,
}

/// One job, as its tools see it.
pub(super) struct Clerk {
    shop: Arc<Shop>,
    job: Job,
    /// `None` if the job has a key, or approves a call.
    keyless: Option<Keyless>,
    pub(super) stops: Stops,
    /// The idempotency keys under which its handlers have paid.
    paid: Log<String>,
    /// The ids of those calls.
    paid_calls: Log<String>,
    /// The tasks that its polls or its clean-up have found to be over.
    seen_ended: Log<String>,
    guards_asked: AtomicUsize,
    handlers_started: AtomicUsize,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Arguments {
    order: usize,
    amount: f64,
    note: String,
    memo: Option<String>,
    #[serde(default)]
    is_urgent: bool,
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
    pub(super) fn new(shop: &Arc<Shop>, keyless: Option<Keyless>, job: &Job) -> Arc<Self> {
        Arc::new(Self {
            shop: Arc::clone(shop),
            job: job.clone(),
            keyless,
            stops: Stops::default(),
            paid: Log::new(),
            paid_calls: Log::new(),
            seen_ended: Log::new(),
            guards_asked: AtomicUsize::new(0),
            handlers_started: AtomicUsize::new(0),
        })
    }

    pub(super) fn options(self: &Arc<Self>) -> RunOptions {
        let [guard, listener, observer] = [(); 3].map(|()| Arc::clone(self));
        options()
            .tools(self.tools())
            .report_faults_to_model(self.job.reports_faults)
            .max_concurrent_calls(self.job.calls_at_once)
            .detach_token(self.stops.detach.clone())
            .cancellation_token(self.stops.token.clone())
            .guard(move |call, _| Arc::clone(&guard).verdict(call))
            .on_event(move |event| listener.hear(event))
            .on_status(move |task| {
                if task.status.is_terminal() {
                    observer.seen_ended.push(task.uuid.clone());
                }
                observer.reach(task.status.is_terminal().then_some(Moment::TaskEnded));
            })
    }

    pub(super) fn chat_options(self: &Arc<Self>) -> ChatOptions {
        let [guard, listener] = [(); 2].map(|()| Arc::clone(self));
        ChatOptions::new()
            .tools(self.tools())
            .report_faults_to_model(self.job.reports_faults)
            .max_concurrent_calls(self.job.calls_at_once)
            .cancellation_token(self.stops.token.clone())
            .guard(move |call, _| Arc::clone(&guard).verdict(call))
            .on_event(move |event| listener.hear(event))
    }

    /// Holds the report of the job's outcome against the bank's ledger and the service's record.
    pub(super) fn hand_in<T>(&self, outcome: &Result<T>, report_of: fn(&T) -> &RunReport) {
        self.hand_in_report(outcome.as_ref().map_or_else(Error::report, report_of));
    }

    pub(super) fn hand_in_report(&self, report: &RunReport) {
        let costs = check_costs(report, &self.seen_ended.entries(), &self.shop);
        if let Err(breach) =
            costs.and(check_report(report, &self.paid.entries(), &self.shop.bank()))
        {
            self.shop.wrong_reports.push(format!("{breach}: {report:?}"));
        }
    }

    fn tools(self: &Arc<Self>) -> [Tool; 4] {
        use ToolKind::{Idempotent, Plain, ReadOnly, Reconciling};
        [Plain, Idempotent, Reconciling, ReadOnly].map(|kind| self.tool(kind))
    }

    fn tool(self: &Arc<Self>, kind: ToolKind) -> Tool {
        let clerk = Arc::clone(self);
        let mut tool = Tool::typed(format!("{kind:?}"), "", move |order, context: ToolContext| {
            Arc::clone(&clerk).pay(kind, order, context)
        });
        if self.job.has_tool_timeout {
            tool = tool.timeout(4 * TICK);
        }
        if self.shop.matches_on_order {
            tool = tool.repeats_match_on(["order"]);
        }
        let clerk = Arc::clone(self);
        match kind {
            ToolKind::Plain => tool,
            ToolKind::ReadOnly => tool.read_only(),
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
        Arguments { order, amount, note, memo, is_urgent }: Arguments,
        context: ToolContext,
    ) -> HandlerResult<ToolOutput> {
        let planned = self.job.endings.get(self.handlers_started.fetch_add(1, Relaxed));
        let ending = planned.copied().unwrap_or(Ending::Answer);
        assert_eq!((amount, is_urgent), (10.0, false));
        let task_uuid = note.strip_prefix(&secret("")).unwrap();
        let idempotency_key = context.idempotency_key();
        let payment = Payment {
            key: context.key().map(Into::into),
            task_uuid: task_uuid.into(),
            is_journaled: matches!(self.keyless, None | Some(Keyless::WithJournal)),
            order,
            memo,
            tool: context.tool_name().into(),
            idempotency_key: idempotency_key.into(),
            receipts_heard: self.shop.receipts_heard(task_uuid, order),
        };
        if kind != ToolKind::ReadOnly {
            self.shop.bank().attempts.push(payment.clone());
            if ending.pays() {
                self.shop.bank().pay(payment, kind == ToolKind::Idempotent);
                self.paid.push(idempotency_key.into());
                self.paid_calls.push(context.call_id().into());
            }
        }
        self.reach(Some(Moment::InHandler));
        match ending {
            Ending::Answer => {}
            // A busy bank says so even if it has paid under this key before.
            Ending::Decline => return Ok(ToolOutput::error("the bank is busy")),
            Ending::PayThenDoubt | Ending::DoubtUnpaid => {
                return Ok(ToolOutput::in_doubt("the bank is silent"));
            }
            Ending::AnswerLate => tokio::time::sleep(3 * TICK).await,
            Ending::PayThenFail | Ending::FailUnpaid => return Err(note.into()),
            // Unlike `panic!`, this prints nothing.
            Ending::PayThenPanic => resume_unwind(Box::new(note)),
            Ending::PayThenHang | Ending::HangUnpaid => pending().await,
        }
        if kind == ToolKind::ReadOnly {
            return Ok(ToolOutput::content("the order is open"));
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
        if let Event::Cleanup { uuid: Some(uuid), outcome: Cleanup::NotNeeded, .. } = event {
            self.seen_ended.push(uuid.clone());
        }
        // A run that is dropped has no other witness.
        if let Event::ToolFinished { call, outcome, is_in_doubt: false, .. } = event
            && *outcome != ToolOutcome::Content
            && self.paid_calls.entries().contains(&call.id)
        {
            self.shop.wrong_reports.push(format!("paid, with no answer and no doubt: {event:?}"));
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
