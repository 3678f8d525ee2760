//! Stores the uuid that a create returned, so that the task has exactly one record (invariant 1).

use super::changes::RunWriter;
use super::subject::RunSubject;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::approvals::revoke_deferred;
use crate::journal::database::{Lane, Sql, Transaction, sql};
use crate::journal::names::{has_key, key_lock, task_lock};
use crate::journal::ownership::OwnRow;
use crate::journal::states::run;
use crate::journal::stored::{Id, revoked_columns};
use crate::journal::transitions::{columns, unowned_row};

/// All that is needed to store a uuid, whatever has happened during the create.
struct Naming {
    uuid: String,
    run_id: String,
    /// With the key that the record has.
    subject: RunSubject,
    is_mine: Sql,
    touch: Sql,
    /// The SQL from `FROM` on that finds the task's record.
    record: Sql,
    /// The statement for the usual case, in which nothing has happened.
    name: Sql,
}

/// Whose record the task has.
enum Record {
    Own,
    Resumes,
    /// The run was taken over, and its new owner knows nothing of this task. So its cancel is owed.
    Stray,
}

/// Returns `false` if the task's record is another run's.
pub(super) async fn name_task(writer: &RunWriter, uuid: &str) -> Result<bool> {
    let ownership = &writer.ownership;
    let naming = Naming::new(writer, uuid);
    let lock = task_lock(uuid);
    let name = naming.name.clone();
    let usual = ownership.job(Lane::Owners).run(async move |transaction| {
        transaction.lock(&lock).await?;
        transaction.execute(&name).await
    });
    let usual = usual.await;
    if matches!(usual, Ok(1)) {
        return Ok(true);
    }
    let key_lock = naming.subject.key.as_ref().map(|key| key_lock(&ownership.journal.account, key));
    let stored = ownership.job_until_stored().run(async move |transaction| {
        transaction.lock(&task_lock(&naming.uuid)).await?;
        if let Some(lock) = &key_lock {
            transaction.lock(lock).await?;
        }
        let own_row = transaction.change::<OwnRow>(&naming.touch).await?.pop();
        let is_revoked = own_row.as_ref().is_some_and(|row| row.is_revoked);
        Ok((naming.store(transaction, own_row.is_some(), is_revoked).await?, is_revoked))
    });
    // After an outage that has used up the caller's retry timeout, the write goes on without the caller.
    usual?;
    let (record, is_revoked) = stored.await?;
    if is_revoked {
        ownership.status.revoke();
    }
    match record {
        Record::Own => Ok(true),
        Record::Resumes => Ok(false),
        Record::Stray => Err(Error::new(ErrorKind::TakenOver {})),
    }
}

impl Naming {
    fn new(RunWriter { ownership, subject, .. }: &RunWriter, uuid: &str) -> Self {
        let record =
            sql!("FROM aist_journal_runs WHERE account = {account} AND task_uuid = {uuid}", uuid);
        let is_mine = ownership.is_mine();
        let name = run::NAME_TASK.apply(
            columns!(task_uuid = uuid, updated_at = sql!("{now}")),
            &sql!("{is_mine} AND NOT EXISTS (SELECT 1 {record})", is_mine, record),
        );
        let key = ownership.status.key();
        Self {
            uuid: uuid.into(),
            run_id: ownership.row_id.clone(),
            subject: RunSubject { key, ..subject.clone() },
            touch: ownership.touch(),
            is_mine,
            record,
            name,
        }
    }

    async fn store(
        &self,
        transaction: &mut Transaction,
        is_owner: bool,
        is_revoked: bool,
    ) -> sqlx::Result<Record> {
        let Self { uuid, is_mine, .. } = self;
        let stray_id = format!("{}-stray", self.run_id);
        match transaction.select::<Id>(&self.record).await?.pop() {
            Some(Id { id }) if id == self.run_id && is_owner => return Ok(Record::Own),
            Some(Id { id }) if id == self.run_id || id == stray_id => return Ok(Record::Stray),
            Some(Id { id }) => {
                return self.merge(transaction, &id, is_revoked).await.map(|()| Record::Resumes);
            }
            None => {}
        }
        // If `cancel_run` came during the create, it has left the cancel to this run.
        let name_revoked = sql!(
            "UPDATE aist_journal_runs SET task_uuid = {uuid} WHERE {is_mine} AND state = 'canceling'",
            uuid,
            is_mine
        );
        if transaction.execute(&self.name).await? + transaction.execute(&name_revoked).await? > 0 {
            return Ok(Record::Own);
        }
        transaction.execute(&run::DISCARD.apply(columns!(), is_mine)).await?;
        let stray = unowned_row(columns!(id = stray_id, turn = 0_i64, task_uuid = uuid));
        transaction.execute(&run::RECORD_STRAY_TASK.insert(stray, &sql!("TRUE"))).await?;
        Ok(Record::Stray)
    }

    /// A resume has made the task's record first. That one takes this run's place: it gets the key, and any
    /// cancel of the key.
    async fn merge(
        &self,
        transaction: &mut Transaction,
        id: &str,
        is_revoked: bool,
    ) -> sqlx::Result<()> {
        transaction.execute(&run::MERGE.apply(columns!(), &self.is_mine)).await?;
        let RunSubject { key: Some(key), task_number, request_digest, .. } = &self.subject else {
            return Ok(());
        };
        let has_key = has_key(key);
        let pass_key_on = sql!(
            "UPDATE aist_journal_runs SET run_key = {key}, turn = {task_number}, request_digest = {request_digest}
             WHERE id = {id} AND run_key IS NULL
                 AND NOT EXISTS (SELECT 1 FROM aist_journal_runs WHERE {has_key} AND turn = {task_number})",
            key, task_number, request_digest, id, has_key,
        );
        if transaction.execute(&pass_key_on).await? == 0 {
            return Ok(());
        }
        // The idempotency key of a call starts with the id of its run.
        let to_its_deferred_calls = sql!(
            "UPDATE aist_journal_deferred SET run_key = {key}
             WHERE account = {account} AND run_key IS NULL AND idempotency_key LIKE {id} || '-%'",
            key,
            id,
        );
        transaction.execute(&to_its_deferred_calls).await?;
        if is_revoked {
            for transition in [run::REVOKE, run::REVOKE_RESUMED] {
                transaction
                    .execute(&transition.apply(revoked_columns(), &sql!("id = {id}", id)))
                    .await?;
            }
            revoke_deferred(transaction, key).await?;
        }
        Ok(())
    }
}
