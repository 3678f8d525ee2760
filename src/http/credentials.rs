//! The current token, and how it is replaced when it expires.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::Token;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::recovery::{catch_panic, locked};

pub(crate) type TokenProvider =
    Arc<dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

pub(super) struct Credentials {
    current: Mutex<Option<Token>>,
    provider: Option<TokenProvider>,
    provider_timeout: Duration,
    refreshing: tokio::sync::Mutex<()>,
}

impl Credentials {
    pub(super) fn new(
        token: Option<Token>,
        provider: Option<TokenProvider>,
        provider_timeout: Duration,
    ) -> Self {
        Self {
            current: Mutex::new(token),
            provider,
            provider_timeout,
            refreshing: tokio::sync::Mutex::new(()),
        }
    }

    /// Makes `attempt` with the current token and, after a 401, once more with a new one.
    pub(super) async fn authorize<T, F>(&self, attempt: impl Fn(Option<Token>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut token = self.current().clone();
        let mut provider = self.provider.as_ref();
        if let Some(provider) = provider.filter(|_| token.is_none()) {
            token = Some(self.replace(None, provider).await?);
        }
        loop {
            let refresher = match (attempt(token.clone()).await, provider.take()) {
                (Err(error), Some(refresher)) if error.status() == Some(401) => refresher,
                (outcome, _) => return outcome,
            };
            token = Some(self.replace(token.as_ref(), refresher).await?);
        }
    }

    async fn replace(&self, refused: Option<&Token>, provider: &TokenProvider) -> Result<Token> {
        let refresh = async {
            let _turn = self.refreshing.lock().await;
            let current = self.current().clone();
            // Another request may have refreshed it while this one waited for the lock.
            if let Some(newer) = current.filter(|token| !refused.is_some_and(|old| token.is(old))) {
                return Ok(newer);
            }
            let token = Token::parse(&provider().await?)?.ok_or("the token is empty")?;
            *self.current() = Some(token.clone());
            Ok(token)
        };
        // Boxed, so that this rare path adds nothing to the size of every request's future.
        let outcome = Box::pin(timeout(self.provider_timeout, catch_panic(refresh))).await;
        outcome
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| Error::new(ErrorKind::TokenProvider {}).caused_by(error))
    }

    fn current(&self) -> MutexGuard<'_, Option<Token>> {
        locked(&self.current)
    }
}
