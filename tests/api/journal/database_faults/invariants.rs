//! Holds a finished case against the journal's invariants 1 to 8.

use std::collections::HashSet;

use aist_client::journal::{CallState, RunState, StoredRun};
use aist_client::testing::FakeTask;
use serde_json::json;

use super::case::Case;
use super::history;
use crate::journal::sabotage::Mishap;

pub(super) async fn check(case: &Case, undisturbed: &Case) {
    let holds = |invariant: u8, is_true: bool| {
        assert!(is_true, "invariant {invariant} is broken in {case:?}");
    };
    assert!(case.changes.is_subset(&history::in_table()), "{:?} in {case:?}", case.changes);
    let runs = case.journal.list_runs(None, 100).await.unwrap().runs;
    let tasks = case.service.tasks();
    let effects = case.effects.entries();
    let endings = case.endings();
    let records_of = |task: &FakeTask| -> Vec<&StoredRun> {
        runs.iter().filter(|run| run.task_uuid.as_ref() == Some(&task.uuid)).collect()
    };
    let warnings = endings.iter().filter(|ending| *ending == "CreateLost").count();

    // A key has a second task only where a caller was told that one may exist.
    holds(1, tasks.iter().filter(|task| task.question() == "k").count() <= 1 + warnings);
    holds(1, tasks.iter().all(|task| records_of(task).len() <= 1));

    holds(2, tasks.iter().filter(|task| records_of(task).is_empty()).count() <= warnings);
    holds(2, effects.iter().all(|effect| effect.was_written_first));
    for task in tasks.iter().filter(|_| !runs.iter().any(|run| run.is_erased)) {
        let stored: Vec<_> = records_of(task).into_iter().flat_map(|run| &run.calls).collect();
        for (index, sent) in task.outputs().into_iter().enumerate() {
            let sent = CallState::Finished(sent.clone());
            holds(2, stored.get(index).is_some_and(|call| call.state == sent));
        }
    }

    let calls: HashSet<_> = effects.iter().map(|effect| (&effect.task_uuid, &effect.n)).collect();
    holds(3, calls.len() == effects.len());

    holds(4, !endings.iter().any(|ending| ending == "TakenOver"));

    for task in &tasks {
        let has_ended = |run: &&StoredRun| run.ended_at.is_some() && task.status.is_terminal();
        holds(5, records_of(task).iter().all(has_ended));
    }

    let account = &case.account;
    let stored_texts = format!(
        "SELECT COALESCE(task, '') || COALESCE(failure, '') FROM aist_journal_runs WHERE account = '{account}'
         UNION ALL SELECT details FROM aist_journal_deferred WHERE account = '{account}'"
    );
    let stored = json!([runs, case.store.texts(&stored_texts).await]).to_string();
    holds(6, !stored.contains(&case.service.token()));

    // The first worker rides out a single fault, so it may not even see a difference.
    if matches!(case.mishap, Some(Mishap::Failure | Mishap::LostReply)) {
        holds(7, endings == undisturbed.endings());
    }
    holds(7, endings.last() == undisturbed.endings().last());
    holds(7, effects.len() == undisturbed.effects.entries().len());

    holds(8, runs.iter().all(|run| matches!(run.state, RunState::Finished | RunState::Failed)));
    let unknown = async |case: &Case| case.journal.unknown_calls().await.unwrap().len();
    holds(8, unknown(case).await == unknown(undisturbed).await);
    let undecided = async |case: &Case| case.journal.deferred_calls().await.unwrap().len();
    holds(8, undecided(case).await == undecided(undisturbed).await);
}
