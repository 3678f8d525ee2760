//! Where a loop keeps its calls: in a lease, or in a conversation.

use std::future::ready;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::ledger::{CallPosition, CallRecord, LedgerRound};
use crate::error::Result;
use crate::task::ToolCall;

/// Is told of each change to a call. It decides nothing, and an error from it ends the round.
pub(crate) trait CallStore: Send + Sync {
    fn idempotency_key(&self, first_try: CallPosition) -> String;

    /// Stores `record`, which is one of `round`. Changes are stored in the order of these calls, whether
    /// or not their futures are awaited.
    fn save(
        &self,
        round: &LedgerRound,
        record: &CallRecord,
        deferral: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>>;

    /// Fails if the run may no longer act, as a `save` would.
    fn check(&self) -> BoxFuture<'static, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    /// Whether calls outlive their run here, and so can wait for a person.
    fn is_durable(&self) -> bool {
        false
    }

    /// Whether it holds one call that a person has approved. No model reads that call's output.
    fn is_approval(&self) -> bool {
        false
    }
}

/// A call that a guard has put off for approval, with what its handler will need to know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deferral {
    /// With its arguments mended, as the guard saw it.
    pub(crate) call: ToolCall,
    pub(crate) message: String,
    /// What the guard stored with it, for the application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<serde_json::Value>,
    pub(crate) round: u32,
    pub(crate) task_uuid: String,
    pub(crate) idempotency_key: String,
    /// Whether `on_missing_tool` was going to answer it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_for_fallback: bool,
}
