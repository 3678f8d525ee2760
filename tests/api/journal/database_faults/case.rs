//! One try of a scenario, in an account of its own, and what was seen of it.

use std::fmt;

use aist_client::journal::Journal;
use aist_client::testing::FakeService;
use aist_client::{ClientBuilder, Result, RunOptions, Tool, ToolContext};
use serde_json::Value;

use super::history::Changes;
use crate::journal::sabotage::Mishap;
use crate::journal::store::*;
use crate::support::*;

pub(super) struct Case {
    pub(super) store: Store,
    pub(super) account: String,
    pub(super) service: FakeService,
    /// Reads the account, and meets no fault.
    pub(super) journal: Journal,
    /// What struck, if the scenario had that many commits.
    pub(super) mishap: Option<Mishap>,
    /// What each worker was told, in order.
    pub(super) outcomes: Vec<Result<String>>,
    pub(super) effects: Log<Effect>,
    pub(super) deferred_id: String,
    pub(super) unknown_call: String,
    /// The changes of state that the workers made.
    pub(super) changes: Changes,
}

/// One run of the tool `work`.
#[derive(Clone, Debug)]
pub(super) struct Effect {
    pub(super) task_uuid: String,
    pub(super) n: String,
    /// Whether the journal had the task's uuid and the call's start by then.
    pub(super) was_written_first: bool,
}

impl Case {
    pub(super) async fn new(store: &Store, journal: &Journal, account: String) -> Self {
        Self {
            store: store.clone(),
            service: FakeService::start(two_rounds()).await,
            journal: journal.clone().account(&account),
            account,
            mishap: None,
            outcomes: Vec::new(),
            effects: Log::new(),
            deferred_id: String::new(),
            unknown_call: String::new(),
            changes: Changes::new(),
        }
    }

    pub(super) fn worker(&self, journal: Journal) -> ClientBuilder {
        on(&self.service, journal.account(&self.account)).max_active_tasks(1)
    }

    /// The tool `work`, which has its effect and then answers with `answer` of its argument.
    pub(super) fn tool(&self, answer: fn(String) -> aist_client::HandlerResult<String>) -> Tool {
        let store = self.store.clone();
        let account = self.account.clone();
        let effects = self.effects.clone();
        Tool::new("work", "", None, move |arguments: Value, context: ToolContext| {
            let store = store.clone();
            let account = account.clone();
            let effects = effects.clone();
            let task_uuid = context.task_uuid().unwrap().to_owned();
            let n = arguments["n"].to_string();
            // On a task of its own, since an effect that has begun does not stop with its handler.
            let effect = tokio::spawn(async move {
                let started = format!(
                    "SELECT id FROM aist_journal_runs JOIN aist_journal_calls ON run_id = id
                     WHERE account = '{account}' AND task_uuid = '{task_uuid}' AND round = {n} AND has_started = 1
                     UNION SELECT id FROM aist_journal_deferred WHERE account = '{account}' AND state = 'started'"
                );
                let was_written_first = !store.texts(&started).await.is_empty();
                effects.push(Effect { task_uuid, n: n.clone(), was_written_first });
                n
            });
            async move { answer(effect.await?) }
        })
    }

    pub(super) fn options(&self) -> RunOptions {
        keyed(&self.tool(Ok))
    }

    pub(super) async fn has_live_owner(&self) -> bool {
        let owned = ["runs", "deferred"].map(|table| {
            format!(
                "SELECT id FROM aist_journal_{table} WHERE account = '{}' AND owner <> 'nobody'",
                self.account
            )
        });
        !self.store.texts(&owned.join(" UNION ")).await.is_empty()
    }

    pub(super) fn endings(&self) -> Vec<String> {
        self.outcomes.iter().map(ending).collect()
    }
}

/// The answer, or the name of the error's kind.
pub(super) fn ending(outcome: &Result<String>) -> String {
    match outcome {
        Ok(answer) => answer.clone(),
        Err(error) => {
            format!("{:?}", error.kind()).chars().take_while(char::is_ascii_alphabetic).collect()
        }
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effects = self.effects.entries();
        let statuses = statuses(&self.service);
        write!(f, "{}: {:?} {effects:?} {statuses:?}", self.account, self.outcomes)
    }
}
