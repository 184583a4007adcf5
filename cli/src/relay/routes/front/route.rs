//! The routes of browsers and phones.

use hyper::Method;

use crate::relay::flags::Protocol;

/// A route borrows from the path, which may hold a context, so it has no `Debug`.
#[derive(Clone, Copy)]
pub(in crate::relay::routes) struct Route<'a> {
    pub(super) access: Access<'a>,
    pub(super) purpose: Purpose<'a>,
}

/// Which credential a route takes, and where.
#[derive(Clone, Copy)]
pub(super) enum Access<'a> {
    ClientId(&'a str),
    /// In `Authorization`.
    MobileKey,
    /// In `Authorization` or `?auth=`.
    Either,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// With the context in base64, or `None` if the body has it.
    Poll(Protocol, Option<&'a str>),
    Stream(Protocol, Option<&'a str>),
    Ping,
    Events(EventRoute),
    Goals,
    Ofrep,
    /// Tells OFREP's providers when to ask again.
    OfrepEvents,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventRoute {
    Analytics,
    Diagnostic,
    /// `GET /a/{id}.gif?d=…`
    Image,
}

impl<'a> Route<'a> {
    pub(in crate::relay::routes) fn of(path: &'a str) -> Option<Self> {
        use Access::{ClientId, Either, MobileKey};
        use EventRoute::{Analytics, Diagnostic, Image};
        use Protocol::{Fdv1, Fdv2};
        use Purpose::{Events, Goals, Ofrep, OfrepEvents, Ping, Poll, Stream};

        let parts = Vec::from_iter(path.trim_matches('/').splitn(6, '/'));
        let (access, purpose) = match parts[..] {
            ["sdk", "evalx", id, "contexts" | "users", it] => (ClientId(id), Poll(Fdv1, Some(it))),
            ["sdk", "evalx", id, "context" | "user"] => (ClientId(id), Poll(Fdv1, None)),
            ["eval", id, it] => (ClientId(id), Stream(Fdv1, Some(it))),
            ["eval", id] => (ClientId(id), Stream(Fdv1, None)),
            ["ping", id] => (ClientId(id), Ping),
            ["events", "bulk", id] => (ClientId(id), Events(Analytics)),
            ["events", "diagnostic", id] => (ClientId(id), Events(Diagnostic)),
            ["a", image] => (ClientId(image.strip_suffix(".gif")?), Events(Image)),
            ["sdk", "goals", id] => (ClientId(id), Goals),
            ["msdk", "evalx", "contexts" | "users", it] => (MobileKey, Poll(Fdv1, Some(it))),
            ["msdk", "evalx", "context" | "user"] => (MobileKey, Poll(Fdv1, None)),
            ["meval", it] => (MobileKey, Stream(Fdv1, Some(it))),
            ["meval"] => (MobileKey, Stream(Fdv1, None)),
            ["mping"] => (MobileKey, Ping),
            ["mobile"] | ["mobile", "events"] => (MobileKey, Events(Analytics)),
            ["mobile", "events", "bulk"] => (MobileKey, Events(Analytics)),
            ["mobile", "events", "diagnostic"] => (MobileKey, Events(Diagnostic)),
            ["sdk", "poll", "eval", it] => (Either, Poll(Fdv2, Some(it))),
            ["sdk", "poll", "eval"] => (Either, Poll(Fdv2, None)),
            ["sdk", "stream", "eval", it] => (Either, Stream(Fdv2, Some(it))),
            ["sdk", "stream", "eval"] => (Either, Stream(Fdv2, None)),
            ["ofrep", "v1", "evaluate", "flags", ..] => (Either, Ofrep),
            ["ofrep", "v1", "events"] => (Either, OfrepEvents),
            _ => return None,
        };
        Some(Self { access, purpose })
    }

    /// As `Allow` lists them.
    pub(super) fn methods(self) -> &'static str {
        match self.purpose {
            Purpose::Poll(_, None) | Purpose::Stream(_, None) => "POST, REPORT",
            Purpose::Events(EventRoute::Analytics | EventRoute::Diagnostic) => "POST",
            Purpose::Ofrep => "POST",
            _ => "GET",
        }
    }

    pub(super) fn takes(self, method: &Method) -> bool {
        self.methods().split(", ").any(|it| it == method.as_str())
    }
}
