//! A [`tower`](https://docs.rs/tower) layer that gives each HTTP request one view of the flags.
//!
//! The layer puts a [`ContextView`] among the request's extensions. With the feature `axum`, a
//! handler takes it as an argument.
//!
//! ```
//! use flagkeel::Context;
//! use flagkeel::tower::FlagsLayer;
//!
//! # let client = flagkeel::testing::TestFlags::new().client();
//! let layer = FlagsLayer::new(client, |request| {
//!     let header = |name| request.headers.get(name)?.to_str().ok();
//!     Context::builder(header("x-user").unwrap_or_default())
//!         .set("plan", header("x-plan"))
//!         .build()
//! });
//! ```

#[cfg(feature = "axum")]
mod extractor;

use std::sync::Arc;
use std::task::{self, Poll};
use std::{fmt, mem};

use ::http::Request;
use ::http::request::Parts;
use ::tower::{Layer, Service};
use futures_util::future::BoxFuture;

#[cfg(feature = "axum")]
pub use self::extractor::ViewRejection;
use crate::client::{Client, ContextView};
use crate::context::{Context, ContextError};

type ContextOf = dyn Fn(&Parts) -> Result<Context, ContextError> + Send + Sync;

/// Builds a context from each request, and adds a [`ContextView`] for it to the request's extensions.
///
/// It does any lookups in a [store](crate::stores) without blocking, so no read of the view waits.
///
/// It refuses no request. One that has no valid context gets the [`ContextError`] in place of a
/// view, so that routes which read no flags still work.
#[derive(Clone)]
#[must_use]
pub struct FlagsLayer {
    client: Client,
    context_of: Arc<ContextOf>,
}

impl FlagsLayer {
    /// `context_of` sees the request's headers and URI, and what outer layers have put in its
    /// extensions, such as the user that they have authenticated.
    pub fn new(
        client: Client,
        context_of: impl Fn(&Parts) -> Result<Context, ContextError> + Send + Sync + 'static,
    ) -> Self {
        let context_of = Arc::new(context_of);
        Self { client, context_of }
    }

    async fn add_view(&self, request: &mut Parts) {
        let context = (self.context_of)(request);
        // An outer layer's view is for some other context.
        request.extensions.remove::<ContextView>();
        request.extensions.remove::<ContextError>();
        match context {
            Ok(context) => {
                let view = self.client.for_context_async(&context).await;
                request.extensions.insert(view);
            }
            Err(error) => drop(request.extensions.insert(error)),
        }
    }
}

impl fmt::Debug for FlagsLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlagsLayer").finish_non_exhaustive()
    }
}

impl<S> Layer<S> for FlagsLayer {
    type Service = FlagsService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        FlagsService { layer, inner }
    }
}

/// A service inside a [`FlagsLayer`].
#[derive(Clone, Debug)]
pub struct FlagsService<S> {
    layer: FlagsLayer,
    inner: S,
}

impl<S, B> Service<Request<B>> for FlagsService<S>
where
    S: Service<Request<B>, Future: Send> + Clone + Send + 'static,
    B: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The service that was found ready takes the call. A clone may not be ready.
        let Self { layer, mut inner } = mem::replace(self, self.clone());
        Box::pin(async move {
            let (mut parts, body) = request.into_parts();
            layer.add_view(&mut parts).await;
            inner.call(Request::from_parts(parts, body)).await
        })
    }
}
