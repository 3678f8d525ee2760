//! Takes the steps of a sequence, and tells the judge what each one gave.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aist_client::chat::{self, Completion, Conversation};
use aist_client::journal::{DeferredCall, DeferredState, Journal, RunState, StoredRun};
use aist_client::{Client, Error, ErrorKind, Resolution, Result, Task, TaskRequest, text_input};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::clerk::{Clerk, Stops};
use super::judge::{Judge, Told};
use super::plan::{Action, Job, KEYS, Keyless, Plan, Step, Stop};
use super::shop::Shop;
use crate::journal::store::*;
use crate::support::*;

pub(super) struct World<'a> {
    plan: &'a Plan,
    shop: Arc<Shop>,
    clients: [(Client, Journal); 2],
    plain_client: Client,
    jobs: Vec<RunningJob>,

    judge: Judge,
}

struct RunningJob {
    key: Option<&'static str>,
    stops: Stops,
    /// Set if its key may have been freed while it ran, so that nobody knows which use of it the job met.
    spans_two_uses: bool,
    told: JoinHandle<Option<Told>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Answer {
    is_done: bool,
}

impl<'a> World<'a> {
    pub(super) async fn new(store: &Store, plan: &'a Plan) -> Self {
        static ACCOUNTS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let shop = Shop::open(plan).await;
        let account = ACCOUNTS.fetch_add(1, Relaxed).to_string();
        let connect = async || {
            let journal = store.open().await.account(&account);
            let client = on(&shop.service, journal.clone()).max_active_tasks(plan.slots);
            (client.build().unwrap(), journal)
        };
        let clients = [connect().await, connect().await];
        let judge = Judge::new(&shop, &clients[0].1);
        let plain_client = builder(shop.service.url(), shop.service.token()).build().unwrap();
        Self { plan, shop, clients, plain_client, jobs: Vec::new(), judge }
    }

    pub(super) async fn take(&mut self, step: &Step) -> Result<(), String> {
        let (client, journal) = self.clients[step.client].clone();
        let key = step.key;
        let prefix = &key[..2];
        match &step.action {
            Action::Run(job) => self.run(client, key, job),
            Action::RunKeyless(how, job) => self.run_keyless(client, key, *how, job),
            Action::Approve(job) => {
                if let Some(call) = next_approval(&journal, key).await {
                    self.approve(client, key, job, call.id);
                }
            }
            Action::Disturb(route, faults) => self.shop.service.inject(*route, faults.clone()),
            Action::Stop(how) => {
                let jobs = self.jobs.iter().filter(|job| job.key.is_none_or(|own| own == key));
                jobs.for_each(|job| job.stops.fire(*how));
            }
            Action::Cancel => self.note_cancel(&client.cancel_run(key).await.unwrap()).await?,
            Action::CancelPrefix => {
                for run in client.cancel_runs(prefix).await.unwrap() {
                    self.note_cancel(&run).await?;
                }
            }
            Action::Deny => {
                if let Some(call) = next_approval(&journal, key).await
                    && unless_refused(client.deny_call(call.id).await).is_some()
                {
                    self.judge.note_denial(call.idempotency_key);
                }
            }
            Action::Resolve => self.resolve_all(&journal).await,
            Action::Erase => {
                let tasks = self.judge.stored_tasks(prefix).await;
                if unless_refused(journal.erase(prefix).await).is_some() {
                    self.judge.note_erasure(tasks);
                }
            }
            Action::Forget => {
                if unless_refused(journal.forget(key).await) == Some(true) {
                    self.judge.note_removals().await;
                    self.note_freed(key);
                }
            }
            Action::Prune => self.prune(&journal).await,
        }
        if step.waits {
            self.wait_for_quiet().await;
        }
        self.collect_ended_jobs().await?;
        self.judge.check(&self.jobs.iter().map(|job| job.key).collect::<Vec<_>>()).await
    }

    /// Drops every job, and delivers each key until it has an outcome.
    pub(super) async fn drain(mut self) -> Result<(), String> {
        self.jobs.iter().for_each(|job| job.stops.fire(Stop::Drop));
        self.wait_for_jobs().await?;
        self.judge.check(&[]).await?;
        self.judge.check_slots(&self.shop.kept_tasks.entries()).await?;
        for uuid in self.shop.kept_tasks.entries() {
            self.end_kept_task(uuid).await;
        }
        for (client, journal) in self.clients.clone() {
            for key in KEYS {
                if !journal.find_runs(key).await.unwrap().is_empty() {
                    self.run(client.clone(), key, &Job { reports_faults: true, ..Job::default() });
                }
            }
            self.wait_for_jobs().await?;
        }
        self.check_that_a_sound_job_pays().await?;
        self.judge.check(&[]).await?;
        let runs = self.clients[0].1.list_runs(None, 99).await.unwrap().runs;
        let has_ended = |state| matches!(state, RunState::Finished | RunState::Failed);
        let tasks = self.shop.service.tasks();
        if runs.iter().all(|run| has_ended(run.state))
            && tasks.iter().all(|task| task.status.is_terminal())
        {
            return Ok(());
        }
        Err(format!("a slot is held: {:?} {runs:?}", statuses(&self.shop.service)))
    }

    /// Without this, a crate that never ran a handler would keep every rule.
    async fn check_that_a_sound_job_pays(&mut self) -> Result<(), String> {
        let before = self.shop.bank().payments.len();
        self.run_keyless(self.clients[0].0.clone(), KEYS[0], self.plan.last_job, &Job::default());
        self.wait_for_jobs().await?;
        let paid = self.shop.bank().payments.len() - before;
        let asked = self.plan.request(KEYS[0]).payments();
        if paid == asked {
            Ok(())
        } else {
            Err(format!("a sound job made {paid} of {asked} payments"))
        }
    }

    fn run(&mut self, client: Client, key: &'static str, job: &Job) {
        let clerk = Clerk::new(&self.shop, None, job);
        let is_typed = self.plan.request(key).is_typed;
        let request = TaskRequest::new(1, [text_input(key)]);
        let options = clerk.options().key(key);
        self.spawn(Some(key), clerk.stops.clone(), async move {
            let outcome = if is_typed {
                let answer = client.run_typed::<Answer>(request, options).await;
                answer.inspect(|answer| assert!(answer.value.is_done)).map(|answer| answer.task)
            } else {
                client.run_task(request, options).await
            };
            clerk.hand_in(&outcome, Task::report);
            Told::of_run(outcome)
        });
    }

    fn run_keyless(&mut self, client: Client, key: &'static str, how: Keyless, job: &Job) {
        let clerk = Clerk::new(&self.shop, Some(how), job);
        if how == Keyless::Chat {
            let model = self.shop.new_chat(self.plan.request(key));
            let second_clerk = Clerk::new(&self.shop, Some(how), &Job::default());
            return self.spawn(None, clerk.stops.clone(), async move {
                let mut conversation = Conversation::new();
                for clerk in [clerk, second_clerk] {
                    let outcome =
                        chat::execute(&model, &mut conversation, clerk.chat_options()).await;
                    clerk.hand_in(&outcome, Completion::report);
                    if outcome.is_ok() {
                        break;
                    }
                }
                None
            });
        }
        let client = if how == Keyless::WithJournal { client } else { self.plain_client.clone() };
        self.spawn(None, clerk.stops.clone(), async move {
            let request = TaskRequest::new(1, [text_input(key)]);
            clerk.hand_in(&client.run_task(request, clerk.options()).await, Task::report);
            None
        });
    }

    /// The journal goes on with a task that it has. Without one, a resume would be a new run.
    async fn end_kept_task(&mut self, uuid: String) {
        let (client, journal) = self.clients[0].clone();
        let runs = journal.list_runs(None, 99).await.unwrap().runs;
        if runs.iter().all(|run| run.task_uuid.as_ref() != Some(&uuid)) {
            // The service refuses if the task has ended by itself.
            let _ = client.cancel_task(uuid, "drained").await;
            return;
        }
        let job = Job { reports_faults: true, ..Job::default() };
        let clerk = Clerk::new(&self.shop, Some(Keyless::WithJournal), &job);
        self.spawn(None, clerk.stops.clone(), async move {
            clerk.hand_in_report(client.resume_task(uuid, clerk.options()).await.unwrap().report());
            None
        });
    }

    async fn note_cancel(&mut self, run: &StoredRun) -> Result<(), String> {
        let key = KEYS.into_iter().find(|key| run.key.as_deref() == Some(key)).unwrap();
        self.judge.note_cancel(key, run, self.plan.request(key).is_typed, self.is_busy(key)).await
    }

    async fn prune(&mut self, journal: &Journal) {
        let first_record = async |key| {
            let runs = journal.find_runs(key).await.unwrap();
            runs.first().filter(|run| run.state != RunState::Queued).map(|run| run.created_at)
        };
        let mut before = Vec::new();
        for key in KEYS {
            before.push(first_record(key).await);
        }
        journal.prune(Duration::ZERO).await.unwrap();
        self.judge.note_removals().await;
        for (key, before) in KEYS.into_iter().zip(before) {
            if before.is_none() || first_record(key).await != before {
                self.note_freed(key);
            }
        }
    }

    fn is_busy(&self, key: &str) -> bool {
        self.jobs.iter().any(|job| job.key == Some(key))
    }

    fn approve(&mut self, client: Client, key: &'static str, job: &Job, id: String) {
        let clerk = Clerk::new(&self.shop, None, job);
        self.spawn(Some(key), clerk.stops.clone(), async move {
            let outcome = client.approve_call(id, clerk.options()).await;
            outcome
                .inspect_err(|error| clerk.hand_in_report(error.report()))
                .ok()
                .map(Told::Approved)
        });
    }

    fn spawn(
        &mut self,
        key: Option<&'static str>,
        stops: Stops,
        job: impl Future<Output = Option<Told>> + Send + 'static,
    ) {
        let dropped = stops.drop.clone();
        let told = tokio::spawn(async move { dropped.run_until_cancelled(job).await.flatten() });
        self.jobs.push(RunningJob { key, stops, spans_two_uses: false, told });
    }

    async fn resolve_all(&self, journal: &Journal) {
        for unknown in journal.unknown_calls().await.unwrap() {
            let id = unknown.idempotency_key;
            let receipt = self.shop.bank().confirm(&id);
            let found =
                receipt.clone().map_or_else(Resolution::did_not_happen, Resolution::happened);
            let is_resolved = unless_refused(journal.resolve_call(&id, found).await).is_some();
            let mut bank = self.shop.bank();
            if is_resolved && receipt.is_none() && bank.find(&id).is_some() {
                bank.overlooked.insert(id);
            }
        }
    }

    fn note_freed(&mut self, key: &'static str) {
        self.judge.note_freed(key);
        self.jobs
            .iter_mut()
            .filter(|job| job.key == Some(key))
            .for_each(|job| job.spans_two_uses = true);
    }

    /// On a busy machine this can end too soon, which only makes the next step race with the jobs.
    async fn wait_for_quiet(&self) {
        let mut seen = None;
        while self.jobs.iter().any(|job| !job.told.is_finished()) {
            let activity = self.shop.activity.load(Relaxed);
            if seen.replace(activity) == Some(activity) {
                return;
            }
            sleep(8 * TICK).await;
        }
    }

    async fn wait_for_jobs(&mut self) -> Result<(), String> {
        let ended = async {
            while !self.jobs.iter().all(|job| job.told.is_finished()) {
                sleep(TICK).await;
            }
        };
        timeout(Duration::from_secs(60), ended).await.map_err(|_| "a job hangs")?;
        self.collect_ended_jobs().await
    }

    async fn collect_ended_jobs(&mut self) -> Result<(), String> {
        let ended: Vec<_> = self.jobs.extract_if(.., |job| job.told.is_finished()).collect();
        let clients = [&self.clients[0].0, &self.clients[1].0, &self.plain_client];
        for client in clients.into_iter().filter(|_| !ended.is_empty()) {
            client.wait_for_cleanup().await;
        }
        for job in ended {
            let told = job.told.await.unwrap().filter(|_| !job.spans_two_uses);
            if let Some((key, told)) = job.key.zip(told) {
                self.judge.note_told(key, told)?;
            }
        }
        Ok(())
    }
}

/// The key's oldest deferred call that has no output and was not denied, or else its oldest.
async fn next_approval(journal: &Journal, key: &str) -> Option<DeferredCall> {
    let calls = journal.list_deferred_calls(None, None, 99).await.unwrap().calls;
    let is_decided = |state| matches!(state, DeferredState::Finished | DeferredState::Denied);
    let of_key = calls.into_iter().filter(|call| call.key.as_deref() == Some(key));
    of_key.min_by_key(|call| is_decided(call.state))
}

/// An operator's call may be refused, since the sequence makes it at any time. It may not fail.
fn unless_refused<T>(outcome: Result<T>) -> Option<T> {
    let is_refusal = |error: &Error| {
        matches!(error.kind(), ErrorKind::InvalidInput { .. } | ErrorKind::AlreadyDecided { .. })
    };
    outcome.inspect_err(|error| assert!(is_refusal(error), "{error:?}")).ok()
}
