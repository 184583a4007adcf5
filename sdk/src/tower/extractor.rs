//! The layer's view, as an argument of an axum handler.

use std::error::Error;
use std::fmt;

use ::http::StatusCode;
use ::http::request::Parts;
use axum_core::extract::{FromRequestParts, OptionalFromRequestParts};
use axum_core::response::{IntoResponse, Response};

use crate::client::ContextView;
use crate::context::ContextError;

/// Takes the view that a [`FlagsLayer`](super::FlagsLayer) made for the request.
impl<S: Sync> FromRequestParts<S> for ContextView {
    type Rejection = ViewRejection;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ViewRejection> {
        view_of(request)
    }
}

/// Gives `None` for a request that has no valid context.
impl<S: Sync> OptionalFromRequestParts<S> for ContextView {
    type Rejection = ViewRejection;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Option<Self>, ViewRejection> {
        match view_of(request) {
            Err(ViewRejection::NoContext(_)) => Ok(None),
            view => view.map(Some),
        }
    }
}

fn view_of(Parts { extensions, .. }: &Parts) -> Result<ContextView, ViewRejection> {
    let why_not = || match extensions.get::<ContextError>() {
        Some(error) => ViewRejection::NoContext(error.clone()),
        None => ViewRejection::NoLayer,
    };
    extensions.get().cloned().ok_or_else(why_not)
}

/// Why a handler could not be given a [`ContextView`].
///
/// To answer in your own way, take a `Result<ContextView, ViewRejection>`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ViewRejection {
    /// The request has no valid context. The response is 400, with the cause.
    NoContext(ContextError),
    /// The route is not inside a [`FlagsLayer`](super::FlagsLayer). The response is 500.
    NoLayer,
}

impl fmt::Display for ViewRejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoContext(_) => "the request does not say whom it is for",
            Self::NoLayer => "the handler reads flags, but its route is not inside a `FlagsLayer`",
        })
    }
}

impl Error for ViewRejection {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::NoContext(error) => Some(error),
            Self::NoLayer => None,
        }
    }
}

impl IntoResponse for ViewRejection {
    fn into_response(self) -> Response {
        match &self {
            Self::NoContext(error) => (StatusCode::BAD_REQUEST, format!("{self}: {error}\n")),
            Self::NoLayer => (StatusCode::INTERNAL_SERVER_ERROR, format!("{self}\n")),
        }
        .into_response()
    }
}
