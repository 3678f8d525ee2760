//! Checks each message from a server before rmcp reads it.
//!
//! Rmcp skips a reply that it cannot read or match to a request, and the call would then wait for
//! ever. It also queues its answers to a server's requests without a limit.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::request_failure::UNUSABLE_REPLY;
use crate::recovery::locked;
use crate::text::{excerpt, read_lossy};

/// Past this many, a server's requests are dropped until it reads our answers.
const MAX_UNANSWERED_REQUESTS: usize = 1024;
const NOISE_LINES_KEPT: usize = 5;
/// An error that is pushed out before its call has read it counts as one after which the call may have run.
const ERRORS_KEPT: usize = 1024;

/// What one session has received, beyond its valid messages.
#[derive(Default)]
pub(super) struct Inbox {
    /// What was wrong with the latest reply that named no request. It fails every call that waits.
    pub(super) stray_reply: watch::Sender<String>,
    /// The latest lines that were not the protocol.
    noise: Mutex<VecDeque<String>>,
    /// The latest errors that the server has answered with.
    errors: Mutex<VecDeque<(ErrorCode, String)>>,
    unanswered_requests: AtomicUsize,
}

/// The parts of a message that say what it is.
#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Inbox {
    /// Returns the message that rmcp is to read in place of `text`, if any. `request` is the request
    /// that a reply here must belong to, where the transport tells.
    pub(super) fn admit(&self, text: &str, request: Option<&RequestId>) -> Option<String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if let Ok(message) = serde_json::from_str(text) {
            return self.admit_message(&message, text, request);
        }
        // Rmcp cannot read half a character, so it gets a copy in which that is mended.
        if let Ok(mended) = read_lossy::<Value>(text)
            && let Ok(message) = ServerJsonRpcMessage::deserialize(&mended)
        {
            return self.admit_message(&message, &mended.to_string(), request);
        }
        // A server that prints with no line break puts its noise in front of its next reply.
        let json = text.find("{\"").and_then(|start| text.get(start..)).unwrap_or_default();
        if let Ok(reply @ (JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))) =
            serde_json::from_str(json)
        {
            return self.admit_message(&reply, json, request);
        }
        let envelope = serde_json::from_str::<Envelope>(json).ok();
        let has_key = |key| text.contains(&format!("\"{key}\""));
        let is_reply = match &envelope {
            _ if text.is_empty() => return None,
            Some(Envelope { method: Some(_), .. }) => false,
            None if has_key("method") && !has_key("result") => false,
            _ => request.is_some() || has_key("jsonrpc") || has_key("id") && has_key("result"),
        };
        if !is_reply {
            let mut noise = locked(&self.noise);
            if noise.len() == NOISE_LINES_KEPT {
                noise.pop_front();
            }
            noise.push_back(excerpt(text));
            return None;
        }
        let id = request.cloned().or(envelope.and_then(|envelope| envelope.id));
        self.fail(id, format!("its reply cannot be read: {}", excerpt(text)))
    }

    fn admit_message(
        &self,
        message: &ServerJsonRpcMessage,
        text: &str,
        request: Option<&RequestId>,
    ) -> Option<String> {
        match message {
            JsonRpcMessage::Error(reply) if reply.id.is_none() => {
                self.fail(request.cloned(), stray_error(&reply.error))
            }
            JsonRpcMessage::Error(reply) => {
                self.note_error(&reply.error);
                Some(text.into())
            }
            JsonRpcMessage::Request(_) => {
                let count_one = |count| (count < MAX_UNANSWERED_REQUESTS).then_some(count + 1);
                self.unanswered_requests
                    .fetch_update(Relaxed, Relaxed, count_one)
                    .ok()
                    .map(|_| text.into())
            }
            _ => Some(text.into()),
        }
    }

    pub(super) fn note_error(&self, error: &ErrorData) {
        let mut errors = locked(&self.errors);
        errors.push_front((error.code, excerpt(&error.message)));
        errors.truncate(ERRORS_KEPT);
    }

    /// Whether the server itself has sent `error`. Rmcp makes up errors of the same form, as for a call
    /// whose session has ended, and that call may have run.
    pub(super) fn is_servers_own(&self, error: &ErrorData) -> bool {
        error.code != UNUSABLE_REPLY
            && locked(&self.errors).contains(&(error.code, excerpt(&error.message)))
    }

    /// Fails the request with this id or, with no id, every call that waits.
    pub(super) fn fail(&self, id: Option<RequestId>, problem: String) -> Option<String> {
        let Some(id) = id else {
            self.stray_reply.send_replace(problem);
            return None;
        };
        Some(json!(unusable_reply(id, problem)).to_string())
    }

    /// Notes that the server has taken a message of ours.
    pub(super) fn note_delivery(&self) {
        let _ =
            self.unanswered_requests.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    pub(super) fn noise(&self) -> Option<String> {
        Some(locked(&self.noise).make_contiguous().join(" ")).filter(|noise| !noise.is_empty())
    }
}

pub(super) fn unusable_reply(id: RequestId, problem: String) -> ServerJsonRpcMessage {
    JsonRpcMessage::error(ErrorData::new(UNUSABLE_REPLY, problem, None), Some(id))
}

pub(super) fn stray_error(error: &ErrorData) -> String {
    format!("it sent an error that names no request: {}", error.message)
}
