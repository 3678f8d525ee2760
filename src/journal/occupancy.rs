//! Who holds an account's slots, and who waits for them.

use serde::Deserialize;

use super::claim::IS_OWNED;
use super::database::{Transaction, sql};
use super::{Journal, Subject};
use crate::error::Result;

/// The runs that hold the account's slots, and how many clients are ahead in the queue.
pub(super) struct Occupancy {
    pub(super) runs: Vec<OpenRun>,
    pub(super) waiters_ahead: usize,
}

#[derive(Deserialize)]
pub(super) struct OpenRun {
    pub(super) id: String,
    pub(super) run_key: Option<String>,
    pub(super) turn: u32,
    pub(super) standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    Owned,
    Unowned,
    Abandoned,
}

#[derive(Deserialize)]
struct Waiter {
    id: String,
}

impl Occupancy {
    pub(super) async fn read(
        transaction: &mut Transaction,
        journal: &Journal,
        waiter_id: &str,
    ) -> Result<Self> {
        // Nobody comes back for a run whose cancel is owed, or for one with no key whose owner died.
        let text = format!(
            "SELECT id, run_key, turn, CASE
                 WHEN {IS_OWNED} THEN 'owned'
                 WHEN state = 'canceling' OR (run_key IS NULL AND owner IS NOT NULL)
                     OR owned_until + $2 <= NOW_MS THEN 'abandoned'
                 ELSE 'unowned' END AS standing
             FROM aist_journal_runs WHERE account = $1 AND ended_at IS NULL ORDER BY owned_until"
        );
        let runs = transaction.rows(&sql!(text, &*journal.account, journal.abandon_after)).await?;
        let queue = sql!(
            "SELECT id FROM aist_journal_waiters WHERE account = $1 AND expires_at > NOW_MS
             ORDER BY since, id",
            &*journal.account
        );
        let waiters: Vec<Waiter> = transaction.rows(&queue).await?;
        let waiters_ahead = waiters.iter().take_while(|waiter| waiter.id != waiter_id).count();
        Ok(Self { runs, waiters_ahead })
    }

    pub(super) fn has_room(&self, limit: usize) -> bool {
        self.runs.len() + self.waiters_ahead < limit
    }

    /// Whether another process has begun the run that `subject` waits to begin.
    pub(super) fn has_run_of(&self, subject: &Subject) -> bool {
        let Subject::Keyed { key, turn, .. } = subject else { return false };
        self.runs.iter().any(|run| run.run_key.as_ref() == Some(key) && run.turn == *turn)
    }

    /// The ids of the abandoned runs, oldest first.
    pub(super) fn abandoned(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter(|run| run.standing == Standing::Abandoned).map(|run| run.id.clone())
    }
}
