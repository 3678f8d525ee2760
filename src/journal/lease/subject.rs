//! Which run a lease is for, in the terms of the journal's tables.

use serde_json::json;

use crate::context::RunId;
use crate::error::Result;
use crate::journal::database::{Sql, sql};
use crate::journal::names::{check_name, digest, has_key};
use crate::task::TaskRequest;

#[derive(Clone)]
pub(in crate::journal) struct RunSubject {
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
    pub(in crate::journal) fn new_task(
        key: Option<&str>,
        request: &TaskRequest,
        earlier_tasks: &[String],
    ) -> Result<Self> {
        if let Some(key) = key {
            check_name("key", key)?;
        }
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

    pub(in crate::journal) fn resume(uuid: &str) -> Result<Self> {
        check_name("uuid", uuid)?;
        let id = RunId::random().to_string();
        Ok(Self { task_uuid: Some(uuid.into()), ..Self::with_id(SubjectKind::Resume, id) })
    }

    pub(super) fn with_id(kind: SubjectKind, id: String) -> Self {
        Self { kind, id, key: None, task_number: 0, request_digest: None, task_uuid: None }
    }

    /// The SQL for the run's key. A later task of a typed run has the key only while the task before it
    /// has, so that a key that is forgotten and used again never mixes two requests.
    pub(super) fn key_sql(&self) -> Sql {
        match (&self.key, self.task_number.checked_sub(1)) {
            (Some(key), Some(before)) => sql!(
                "(SELECT run_key FROM aist_journal_runs WHERE {has_key} AND turn = {before} AND task_uuid = {uuid})",
                has_key = has_key(key),
                before,
                uuid = self.task_uuid,
            ),
            (key, _) => sql!("{key}", key),
        }
    }

    /// The SQL for whether the task may be made. A later task with no key would be out of reach of `erase`.
    pub(super) fn may_follow_sql(&self) -> Sql {
        if self.task_number == 0 {
            sql!("TRUE")
        } else {
            sql!("({key} IS NOT NULL)", key = self.key_sql())
        }
    }

    /// The SQL from `FROM` on that finds the run's record. If a typed run's later task has none, it finds
    /// any record that allows the key no further task.
    pub(super) fn record_sql(&self) -> Sql {
        let Self { id, task_number, task_uuid, .. } = self;
        let by_key = sql!(
            "account = {account} AND run_key = {key} AND turn = {task_number}",
            key = self.key_sql(),
            task_number
        );
        let condition = match (self.kind, &self.key) {
            // Schema version 1 could give a task two records. The `+ 0` keeps SQLite from choosing
            // the index by age, which would read all of the account's runs.
            (SubjectKind::Resume, _) => {
                sql!("account = {account} AND task_uuid = {task_uuid} ORDER BY created_at + 0 DESC LIMIT 1", task_uuid)
            }
            (_, None) => sql!("id = {id}", id),
            (_, Some(_)) if *task_number == 0 => by_key,
            (_, Some(key)) => sql!(
                "id = {id} OR ({by_key})
                 OR ({has_key} AND (is_revoked = 1 OR is_erased = 1 OR (task IS NOT NULL AND was_canceled = 1)))
                 ORDER BY turn = {task_number} DESC, is_revoked DESC LIMIT 1",
                id, by_key, has_key = has_key(key), task_number,
            ),
        };
        sql!("FROM aist_journal_runs WHERE {condition}", condition)
    }
}
