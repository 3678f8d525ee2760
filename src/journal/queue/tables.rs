//! The statements for the two tables of the queue.

use std::sync::Arc;
use std::time::Duration;

use super::waiting::QueuedRun;
use crate::journal::database::{Sql, sql};
use crate::journal::names::has_key;

/// The SQL from `FROM` on for the runs that queue in a live client. A key that queues twice counts once.
pub(in crate::journal) fn queued_runs() -> Sql {
    sql!(
        "FROM aist_journal_queue queued WHERE account = {account} AND has_record = 0
         AND id = (
             SELECT MIN(same.id) FROM aist_journal_queue same JOIN aist_journal_waiters client ON client.id = same.client_id
             WHERE same.account = {account} AND same.run_key = queued.run_key AND same.has_record = 0 AND expires_at > {now})
         AND NOT EXISTS (
             SELECT 1 FROM aist_journal_runs run
             WHERE run.account = {account} AND run.run_key = queued.run_key AND run.turn = queued.turn)"
    )
}

/// Wakes the runs that queue for `key`, in whichever process, since it has a record now.
pub(in crate::journal) fn tell_queued_runs(key: &str) -> Sql {
    sql!("UPDATE aist_journal_queue SET has_record = 1 WHERE {has_key}", has_key = has_key(key))
}

/// Notes a typed run that has stopped before it could make a further task, so that `cancel_run` can tell
/// that it has not ended. The row has no client, and so is not listed.
pub(in crate::journal) fn note_unfinished_run(id: &str, key: &str, task_number: usize) -> Sql {
    sql!(
        "INSERT INTO aist_journal_queue (id, account, run_key, turn, client_id, created_at)
         VALUES ({id} || '-left', {account}, {key}, {task_number}, '', {now}) ON CONFLICT DO NOTHING",
        id, key, task_number,
    )
}

/// Gives each keyed run its row, and tells those whose key may have a record. A run that has a row already
/// has been told, and has found none. `None` if no run has a key.
pub(super) fn add_runs(client: &str, runs: &[Arc<QueuedRun>]) -> Option<Sql> {
    let values = |run: &Arc<QueuedRun>| {
        Some(sql!(
            "({id}, {key}, {number})",
            id = run.id,
            key = run.key.as_ref()?,
            number = run.task_number
        ))
    };
    let values: Vec<_> = runs.iter().filter_map(values).collect();
    (!values.is_empty()).then(|| sql!(
        "INSERT INTO aist_journal_queue (id, account, run_key, turn, client_id, created_at, has_record)
         SELECT column1, {account}, column2, column3, {client}, {now}, (
             SELECT COUNT(*) FROM (SELECT 1 FROM aist_journal_runs WHERE account = {account} AND run_key = column2 LIMIT 1) found)
         FROM (VALUES {values}) arrivals WHERE TRUE
         ON CONFLICT (id) DO UPDATE SET has_record = 0",
        client,
        values = Sql::join(values, ", "),
    ))
}

/// Gives the client a place among the waiters for the time `kept`, or renews it.
pub(super) fn keep_clients_place(client: &str, kept: Duration) -> Sql {
    sql!(
        "INSERT INTO aist_journal_waiters AS waiter (id, account, since, expires_at)
         VALUES ({client}, {account}, {now}, {now} + {kept})
         ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at,
             since = CASE WHEN waiter.expires_at > excluded.since THEN waiter.since ELSE excluded.since END",
        client, kept,
    )
}

/// The SQL for whether a slot is left once the clients ahead of this one have had theirs.
pub(super) fn has_free_slot(client: &str, limit: usize) -> Sql {
    sql!(
        "{limit} > (SELECT COUNT(*) FROM aist_journal_runs WHERE account = {account} AND ended_at IS NULL) + (
             SELECT COUNT(*) FROM aist_journal_waiters other
             WHERE account = {account} AND expires_at > {now} AND id <> {client} AND NOT EXISTS (
                 SELECT 1 FROM aist_journal_waiters own
                 WHERE own.id = {client} AND own.expires_at > {now} AND (own.since, own.id) < (other.since, other.id)))",
        client, limit,
    )
}
