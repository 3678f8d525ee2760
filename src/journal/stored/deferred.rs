//! A deferred call, as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Holder, from_json, from_name};
use crate::error::Result;
use crate::journal::database::row;
use crate::journal::states::DeferredState;
use crate::journal::transitions::Stored;
use crate::task::ToolCall;
use crate::tool::Deferral;

row! {
    pub(in crate::journal) struct DeferredRow {
        holder: Holder,
        state: String,
        details: String,
        run_key: Option<String>,
        output: Option<String>,
        denial: Option<String>,
        /// What a person has found out about it.
        resolution: Option<String>,
        created_at: i64,
        is_in_doubt: bool = DeferredState::Started.condition(),
    }
}

/// The column `details`.
#[derive(Serialize, Deserialize)]
pub(in crate::journal) struct Details {
    pub(in crate::journal) key: Option<String>,
    /// Whether only the tool's name and the ids are left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::journal) is_erased: bool,
    #[serde(flatten)]
    pub(in crate::journal) deferral: Deferral,
}

impl DeferredRow {
    pub(in crate::journal) fn state(&self) -> Result<DeferredState> {
        if self.is_in_doubt { Ok(DeferredState::Started) } else { from_name(&self.state) }
    }

    pub(in crate::journal) fn details(&self) -> Result<Details> {
        let details: Details = from_json(Some(&self.details))?;
        // A run can get its key after it has deferred a call, and then only the column has it.
        Ok(Details { key: self.run_key.clone().or(details.key), ..details })
    }

    /// A call that cannot be read gets a stand-in whose message says so, and so can still be listed and
    /// denied (invariant 8).
    pub(in crate::journal) fn details_or_stand_in(&self) -> Details {
        self.details().unwrap_or_else(|error| Details {
            key: None,
            is_erased: false,
            deferral: Deferral {
                call: ToolCall::new("", "", json!({})),
                message: error.to_string(),
                data: None,
                round: 0,
                task_uuid: String::new(),
                idempotency_key: self.holder.id.clone(),
                is_for_fallback: false,
            },
        })
    }

    pub(in crate::journal) fn erased_details(&self) -> Details {
        let Details { key, deferral, .. } = self.details_or_stand_in();
        let call = ToolCall::new("", deferral.call.name, json!({}));
        let deferral = Deferral { call, message: String::new(), data: None, ..deferral };
        Details { key, is_erased: true, deferral }
    }
}
