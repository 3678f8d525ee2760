//! Providers behind pointers, and a provider that is chosen at run time.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{ChatRequest, Completion, Provider};
use crate::error::BoxError;

type Reply = Result<Completion, BoxError>;

/// Any [`Provider`] as one type, so that it can be chosen at run time. Cheap to clone.
///
/// Needs the feature `chat`.
///
/// ```
/// use aist_client::chat::{BoxedProvider, OpenAiCompatible, Provider};
///
/// fn choose(local: impl Provider + Send + 'static, remote: Option<OpenAiCompatible>) -> BoxedProvider {
///     remote.map_or_else(|| BoxedProvider::new(local), BoxedProvider::new)
/// }
/// ```
#[derive(Clone)]
pub struct BoxedProvider {
    complete: Arc<dyn Fn(ChatRequest) -> BoxFuture<'static, Reply> + Send + Sync>,
    provider_name: Option<Arc<str>>,
    model_name: Option<Arc<str>>,
}

impl BoxedProvider {
    /// Hides the type of `provider`.
    pub fn new(provider: impl Provider + Send + 'static) -> Self {
        let provider = Arc::new(provider);
        Self {
            provider_name: provider.provider_name().map(Arc::from),
            model_name: provider.model_name().map(Arc::from),
            complete: Arc::new(move |request| {
                let provider = Arc::clone(&provider);
                Box::pin(async move { provider.complete(request).await })
            }),
        }
    }
}

impl Provider for BoxedProvider {
    fn complete(&self, request: ChatRequest) -> impl Future<Output = Reply> + Send {
        (self.complete)(request)
    }

    fn provider_name(&self) -> Option<&str> {
        self.provider_name.as_deref()
    }

    fn model_name(&self) -> Option<&str> {
        self.model_name.as_deref()
    }
}

macro_rules! provider_behind {
    ($pointer:ident $(, $bound:ident)?) => {
        impl<P: Provider $(+ $bound)?> Provider for $pointer<P> {
            fn complete(&self, request: ChatRequest) -> impl Future<Output = Reply> + Send {
                P::complete(self, request)
            }

            fn provider_name(&self) -> Option<&str> {
                P::provider_name(self)
            }

            fn model_name(&self) -> Option<&str> {
                P::model_name(self)
            }
        }
    };
}

provider_behind!(Box);
provider_behind!(Arc, Send);

impl fmt::Debug for BoxedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxedProvider").finish_non_exhaustive()
    }
}
