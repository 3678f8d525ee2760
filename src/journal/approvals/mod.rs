//! The calls that guards have deferred: storing, denying, approving and listing them.

mod deciding;
mod lease;
mod listing;
mod storing;

pub use listing::{DeferredCall, DeferredPage};
pub(super) use storing::{deny_if_revoked, revoke_deferred, store_deferral};
