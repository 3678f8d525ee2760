//! Stores the uuid that a create gave, so that the task has exactly one record (invariant 1).

use super::deferred::deny_revoked;
use super::ownership::IS_MINE;
use super::run_entries::RunWriter;
use super::states::run;
use super::subject::task_lock;
use crate::error::{Error, ErrorKind, Result};

/// An older record with this uuid is of another task: a test's fake service counts from one again.
const OF_TASK: &str = "account = $account AND task_uuid = $uuid AND created_at + 0 >= $since";

/// `cancel_run` came during the create, and left the cancel to this run.
const NAME_REVOKED: &str =
    "UPDATE aist_journal_runs SET task_uuid = $uuid WHERE state = 'canceling'";

/// Gives `false` if the task's record is another run's.
pub(super) async fn name_task(writer: &RunWriter, uuid: &str) -> Result<bool> {
    let RunWriter { ownership, subject, key, created_at, .. } = writer;
    let is_unknown = format!("NOT EXISTS (SELECT 1 FROM aist_journal_runs WHERE {OF_TASK})");
    let name = run::NAME_TASK
        .apply(", task_uuid = $uuid, updated_at = $now", &format!("{IS_MINE} AND {is_unknown}"));
    // One statement does for the usual case.
    let usual = ownership
        .transaction(ownership.lane)
        .with("uuid", uuid)
        .with("since", *created_at)
        .lock(task_lock(uuid));
    let usual = usual.run(format!("{name} RETURNING id")).first_row().await;
    if matches!(usual, Ok(Some(_))) {
        return Ok(true);
    }

    // If the run was taken over, its new owner knows nothing of this task, so a cancel is owed.
    let stray_id = format!("{}-stray", ownership.row_id);
    let stray = run::RECORD_STRAY_TASK.insert_unowned(
        "id, turn, task_uuid",
        "$stray_id, 0, $uuid",
        &is_unknown,
    );
    // If a resume has made the task's record first, that one takes this run's place: it gets its key, and
    // any cancel of that key.
    let other = format!("{OF_TASK} AND id <> $id AND id <> $stray_id");
    let own = format!("FROM aist_journal_runs WHERE {IS_MINE} AND task_uuid IS NULL");
    let if_revoked = format!("{other} AND EXISTS (SELECT 1 {own} AND is_revoked = 1)");
    let revoked = format!(
        ", is_revoked = 1, epoch = epoch + 1, task = NULL, failure = (SELECT failure {own})"
    );
    let pass_key_on = format!(
        "UPDATE aist_journal_runs SET run_key = $key, turn = $turn, request_digest = $digest
         WHERE {other} AND run_key IS NULL AND NOT EXISTS (
             SELECT 1 FROM aist_journal_runs WHERE account = $account AND run_key = $key AND turn = $turn)"
    );
    let with_key = format!("FROM aist_journal_runs run WHERE {other} AND run_key = $key");
    let pass_key_to_deferred = format!(
        "UPDATE aist_journal_deferred SET run_key = $key, is_revoked = (SELECT MAX(is_revoked) {with_key})
         WHERE account = $account AND run_key IS NULL
             AND EXISTS (SELECT 1 {with_key} AND substr(idempotency_key, 1, length(run.id)) = run.id)"
    );
    let has_other = format!("EXISTS (SELECT 1 FROM aist_journal_runs WHERE {other})");
    let write = subject
        .bind(ownership.write())
        .with("uuid", uuid)
        .with("since", *created_at)
        .with("stray_id", &stray_id);
    let write = write
        .lock(task_lock(uuid))
        .run(name)
        .run(format!("{NAME_REVOKED} AND {IS_MINE} AND {is_unknown}"))
        .lock(&*ownership.journal.account)
        .run(run::REVOKE.apply(&revoked, &if_revoked))
        .run(run::REVOKE_RESUMED.apply(&revoked, &if_revoked))
        .run(run::DISCARD.apply("", IS_MINE))
        .run(run::MERGE.apply("", &format!("{IS_MINE} AND task_uuid IS NULL AND {has_other}")))
        .run_if(key.is_some(), pass_key_on)
        .run_if(key.is_some(), pass_key_to_deferred)
        .run_if(key.is_some(), deny_revoked("account = $account AND run_key = $key"))
        .run(stray)
        .run(format!("SELECT id FROM aist_journal_runs WHERE {OF_TASK}"));
    let results = ownership.until_stored(write).commit_each();
    // After an outage that has used up the caller's patience, the write goes on without the caller.
    usual?;
    let results = results.await?;
    let own_row = results.first().and_then(|rows| rows.first());
    if own_row.map(|row| row.flag("is_revoked")).transpose()? == Some(true) {
        ownership.run.revoke();
    }
    let record = results.last().and_then(|rows| rows.first()).map(|row| row.text("id"));
    match record.transpose()? {
        Some(id) if id == ownership.row_id && own_row.is_some() => Ok(true),
        Some(id) if id != ownership.row_id && id != stray_id => Ok(false),
        _ => Err(Error::new(ErrorKind::TakenOver {})),
    }
}
