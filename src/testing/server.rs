//! Puts an account on wiremock, behind the injected faults.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::task::coop::unconstrained;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::account::Account;
use super::bodies::Refusal;
use super::fault::Faults;
use super::{Fault, Route, Script};
use crate::recovery::locked;

pub(super) struct Server {
    state: Mutex<State>,
    /// Wakes waiters after every request.
    pub(super) changed: Notify,
}

pub(super) struct State {
    pub(super) account: Account,
    pub(super) faults: Faults,
    pub(super) requests: HashMap<Route, usize>,
    /// The reply to the request being served. Wiremock serves one at a time.
    reply: Option<ResponseTemplate>,
}

/// Serves until it is dropped.
pub(super) struct Listener {
    pub(super) url: String,
    wiremock: Option<MockServer>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Wiremock's drop blocks on a tokio lock, and spins for ever if the task's budget is spent.
        unconstrained(async { drop(self.wiremock.take()) }).now_or_never();
    }
}

impl Server {
    pub(super) async fn start(script: Script) -> (Arc<Self>, Listener) {
        // `MockServer::start` takes from a pool, where a late cancel could reach another test.
        let listener = MockServer::builder().disable_request_recording().start().await;
        let state = State {
            account: Account::new(script, &listener.uri()),
            faults: Faults::default(),
            requests: HashMap::new(),
            reply: None,
        };
        let server = Arc::new(Self { state: Mutex::new(state), changed: Notify::new() });

        // One mock cannot both reply and break the connection. So the first serves the request in
        // its matcher, and leaves it to the second when there is to be no reply.
        let matcher = Arc::clone(&server);
        let responder = Arc::clone(&server);
        Mock::given(move |request: &Request| matcher.serve(request))
            .respond_with(move |_: &Request| {
                responder.state().reply.take().unwrap_or_else(|| ResponseTemplate::new(500))
            })
            .mount(&listener)
            .await;
        Mock::given(any())
            .respond_with_err(|_: &Request| io::Error::from(io::ErrorKind::ConnectionReset))
            .mount(&listener)
            .await;
        (server, Listener { url: listener.uri(), wiremock: Some(listener) })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Serves `request`, and returns whether it is to get a reply.
    fn serve(&self, request: &Request) -> bool {
        let mut state = self.state();
        state.reply = state.reply_to(request);
        self.changed.notify_waiters();
        state.reply.is_some()
    }
}

impl State {
    fn reply_to(&mut self, request: &Request) -> Option<ResponseTemplate> {
        let Some((route, id)) = Route::of(request) else {
            return Some(Refusal::new(404, "no such route").into());
        };
        *self.requests.entry(route).or_default() += 1;
        let injected = |status| ResponseTemplate::from(Refusal::new(status, "an injected fault"));
        let mut answer = |staleness| {
            self.account.answer(route, id, request, staleness).unwrap_or_else(Into::into)
        };
        match self.faults.next(route) {
            Fault::None => Some(answer(0)),
            Fault::Status(status @ 200..=999) => Some(injected(status)),
            Fault::Status(_) => Some(injected(500)),
            Fault::RetryAfter(seconds) => Some(injected(429).insert_header("retry-after", seconds)),
            Fault::Delay(time) => Some(answer(0).set_delay(time)),
            Fault::LostRequest => None,
            Fault::LostReply => {
                answer(0);
                None
            }
            Fault::StaleRead => Some(answer(1)),
        }
    }
}
