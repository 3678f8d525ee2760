//! Which run a lease is for, in the terms of the journal's tables.

use serde_json::json;

use super::database::Transaction;
use super::names::{check_name, digest};
use crate::context::RunId;
use crate::error::Result;
use crate::lease::NewTask;

/// The SQL for a record after which its key gets no further task. On a finished one, `was_canceled` says
/// that `cancel_run` came later.
pub(super) const ENDS_KEY: &str = "account = $account AND run_key = $key
    AND (is_revoked = 1 OR is_erased = 1 OR (state || '' = 'finished' AND was_canceled = 1))";

#[derive(Clone)]
pub(super) struct RunSubject {
    pub(super) kind: SubjectKind,
    /// The id that the run gets if it is new, or has if it is abandoned.
    pub(super) id: String,
    pub(super) key: Option<String>,
    /// How many tasks the key has had before this one. The column is `turn`.
    pub(super) task_number: usize,
    /// Only a key's first task has one, since the crate writes the later requests.
    pub(super) request_digest: Option<String>,
    /// The task to resume, or else the task before this one.
    pub(super) task_uuid: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SubjectKind {
    NewTask,
    Resume,
    Abandoned,
}

impl RunSubject {
    pub(super) fn new_task(NewTask { key, request, earlier_tasks }: NewTask<'_>) -> Result<Self> {
        key.map(|key| check_name("key", key)).transpose()?;
        // Tool definitions are left out, because deploys change them.
        let request_digest = (key.is_some() && earlier_tasks.is_empty())
            .then(|| digest(json!([request.assistant_id, request.input, request.turns])));
        Ok(Self {
            key: key.map(Into::into),
            task_number: key.map_or(0, |_| earlier_tasks.len()),
            request_digest,
            task_uuid: earlier_tasks.last().cloned(),
            ..Self::with_id(SubjectKind::NewTask, RunId::random().to_string())
        })
    }

    pub(super) fn resume(uuid: &str) -> Result<Self> {
        check_name("uuid", uuid)?;
        let id = RunId::random().to_string();
        Ok(Self { task_uuid: Some(uuid.into()), ..Self::with_id(SubjectKind::Resume, id) })
    }

    pub(super) fn with_id(kind: SubjectKind, id: String) -> Self {
        Self { kind, id, key: None, task_number: 0, request_digest: None, task_uuid: None }
    }

    /// Gives the values that the SQL below needs.
    pub(super) fn bind<'a>(&self, transaction: Transaction<'a>) -> Transaction<'a> {
        transaction
            .with("new_id", &self.id)
            .with("key", self.key.as_deref())
            .with("turn", self.task_number)
            .with("digest", self.request_digest.as_deref())
            .with("uuid", self.task_uuid.as_deref())
    }

    /// The SQL for the run's key. A later task of a typed run has the key only while the task before it
    /// has, so that a key that is forgotten and used again never mixes two requests.
    pub(super) fn key_sql(&self) -> &'static str {
        if self.task_number == 0 {
            "$key"
        } else {
            "(SELECT run_key FROM aist_journal_runs
              WHERE account = $account AND run_key = $key AND turn = $turn - 1 AND task_uuid = $uuid)"
        }
    }

    /// The SQL from `FROM` on that finds the run's record.
    pub(super) fn record_sql(&self) -> String {
        let by_key =
            format!("account = $account AND run_key = {} AND turn = $turn", self.key_sql());
        let condition = match (self.kind, &self.key, self.task_number) {
            // Schema version 1 could give a task two records. The `+ 0` keeps SQLite from choosing
            // the index by age, which would read all of the account's runs.
            (SubjectKind::Resume, ..) => {
                "account = $account AND task_uuid = $uuid ORDER BY created_at + 0 DESC LIMIT 1"
            }
            (_, None, _) => "id = $new_id",
            (_, Some(_), 0) => &by_key,
            (_, Some(_), _) => &format!(
                "id = $new_id OR ({by_key}) OR ({ENDS_KEY}) ORDER BY turn = $turn DESC, is_revoked DESC LIMIT 1"
            ),
        };
        format!("FROM aist_journal_runs WHERE {condition}")
    }
}

/// The name of the lock that keeps a task from getting two records (invariant 1).
pub(super) fn task_lock(uuid: &str) -> String {
    format!("task {uuid}")
}
