//! Builds a transaction, and hands it to its lane.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::oneshot;

use super::failure::unusable;
use super::lane::Job;
use super::lanes::{Database, LaneName};
use super::row::Row;
use super::statements::{Parameter, Statements};
use crate::error::Result;

/// Longer than the wait for a lock, so that a server that is alive answers first.
const TIME_LIMIT: Duration = Duration::from_secs(8);

/// A list of statements with their values. It may be committed twice when a reply is lost, so the
/// second time must change nothing more.
#[must_use]
pub(in crate::journal) struct Transaction<'a> {
    database: &'a Database,
    lane: LaneName,
    job: Job,
}

impl<'a> Transaction<'a> {
    /// `patience` is how long the caller waits while the database is out of reach.
    pub(in crate::journal) fn new(
        database: &'a Database,
        lane: LaneName,
        patience: Duration,
    ) -> Self {
        let job = Job {
            statements: Statements::default(),
            patience,
            time_limit: TIME_LIMIT,
            kept_with: None,
            caller: None,
            first_failure: None,
            goes_alone: false,
        };
        Self { database, lane, job }
    }

    /// Gives `$name` a value in all of the statements.
    pub(in crate::journal) fn with(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl Into<Parameter>,
    ) -> Self {
        self.job.statements.values.insert(name.into(), value.into());
        self
    }

    /// Adds a statement. Its text is made only of this crate's own constants.
    pub(in crate::journal) fn run(mut self, text: impl Into<Cow<'static, str>>) -> Self {
        self.job.statements.texts.push(text.into());
        self
    }

    pub(in crate::journal) fn run_if(
        self,
        is_needed: bool,
        text: impl Into<Cow<'static, str>>,
    ) -> Self {
        if is_needed { self.run(text) } else { self }
    }

    /// Keeps out any other transaction that locks `name`.
    pub(in crate::journal) fn lock(mut self, name: impl Into<String>) -> Self {
        self.job.statements.locks.push(name.into());
        self
    }

    pub(in crate::journal) fn patience(mut self, time: Duration) -> Self {
        self.job.patience = time;
        self
    }

    /// For statements that take long on a large journal.
    pub(in crate::journal) fn time_limit(mut self, limit: Duration) -> Self {
        self.job.time_limit = limit;
        self
    }

    /// Goes on trying through an outage of any length, though the caller has had its error.
    /// `held_value` lives until then.
    pub(in crate::journal) fn until_stored(
        mut self,
        held_value: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        self.job.kept_with = Some(held_value);
        self
    }

    /// Sends the transaction now, whether or not the future is awaited. Gives each statement's rows.
    pub(in crate::journal) fn commit_each(
        mut self,
    ) -> impl Future<Output = Result<Vec<Vec<Row>>>> + use<> {
        let (caller, outcome) = oneshot::channel();
        self.job.caller = Some(caller);
        self.database.submit(self.lane, self.job);
        async {
            Ok(outcome
                .await
                .map_err(|error| unusable("its thread has stopped").caused_by(error))??)
        }
    }

    /// As [`commit_each`](Self::commit_each), for `COUNT` statements. One that was left out has no rows.
    pub(in crate::journal) async fn commit_apart<const COUNT: usize>(
        self,
    ) -> Result<[Vec<Row>; COUNT]> {
        let mut results = self.commit_each().await?.into_iter();
        Ok([(); COUNT].map(|()| results.next().unwrap_or_default()))
    }

    /// As [`commit_each`](Self::commit_each), with all rows in one list.
    pub(in crate::journal) fn commit(self) -> impl Future<Output = Result<Vec<Row>>> + use<> {
        self.commit_each().map_ok(|results| results.into_iter().flatten().collect())
    }

    /// As [`commit`](Self::commit), with only the first row.
    pub(in crate::journal) fn first_row(self) -> impl Future<Output = Result<Option<Row>>> + use<> {
        self.commit().map_ok(|rows| rows.into_iter().next())
    }
}
