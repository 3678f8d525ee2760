//! Puts an account on wiremock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::account::Account;
use super::bodies::Refusal;
use super::{Route, Script};

pub(super) struct Server {
    state: Mutex<State>,
    /// Wakes waiters after every request.
    pub(super) changed: Notify,
}

pub(super) struct State {
    pub(super) account: Account,
    pub(super) requests: HashMap<Route, usize>,
}

impl Server {
    pub(super) async fn start(script: Script) -> (Arc<Self>, MockServer) {
        // `MockServer::start` takes from a pool, where a late cancel could reach another test.
        let listener = MockServer::builder().disable_request_recording().start().await;
        let state = State { account: Account::new(script), requests: HashMap::new() };
        let server = Arc::new(Self { state: Mutex::new(state), changed: Notify::new() });
        let responder = Arc::clone(&server);
        Mock::given(any())
            .respond_with(move |request: &Request| responder.respond(request))
            .mount(&listener)
            .await;
        (server, listener)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn respond(&self, request: &Request) -> ResponseTemplate {
        let Some((route, id)) = Route::of(request) else {
            return Refusal::new(404, "no such route").into();
        };
        let mut state = self.state();
        *state.requests.entry(route).or_default() += 1;
        let answer = state.account.answer(route, id, request);
        self.changed.notify_waiters();
        answer.unwrap_or_else(Into::into)
    }
}
