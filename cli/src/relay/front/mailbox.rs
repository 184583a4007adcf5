//! What waits for one stream's connection.
//!
//! It holds at most one large transfer and a few small ones. A stream that needs more is
//! unsubscribed, costs nothing further, and starts afresh once its reader has taken what waits.

use std::mem;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use bytes::Bytes;
use flagkeel::Context;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::wire::ResultOptions;
use crate::relay::directory::Credential;
use crate::relay::flags::{PayloadFrames, ReaderBudget, is_small};

/// A stream, as its connection and its publisher share it.
pub(in crate::relay) struct Subscriber {
    pub(super) wants: Wants,
    pub(in crate::relay) credential: Credential,
    hang_up: Arc<Notify>,
    mailbox: Mutex<Mailbox>,
}

pub(in crate::relay) enum Wants {
    Results(Context, ResultOptions),
    /// This event, at the start and whenever some context's results may have changed.
    Notice(&'static [u8]),
}

#[derive(Default)]
struct Mailbox {
    /// A large transfer, which is sent before `small`.
    large: Option<PayloadFrames>,
    small: Vec<u8>,
    /// The state that the caller said it holds, until it is first sent anything.
    basis: Option<u64>,
    is_subscribed: bool,
    reader: Option<Waker>,
}

pub(in crate::relay) enum Delivery {
    /// It may end within an event, and the rest is then ready.
    Frame(Bytes),
    /// Nothing more comes unless the stream subscribes. It counts as subscribed from here on.
    Unsubscribed,
}

/// The mailbox has no room, so the stream has missed something.
pub(super) struct Full;

impl Subscriber {
    pub(in crate::relay) fn new(
        wants: Wants,
        basis: Option<u64>,
        credential: Credential,
        hang_up: &Arc<Notify>,
    ) -> Arc<Self> {
        Arc::new(Self {
            wants,
            credential,
            hang_up: Arc::clone(hang_up),
            mailbox: Mutex::new(Mailbox {
                basis,
                ..Mailbox::default()
            }),
        })
    }

    pub(in crate::relay) fn poll_next(&self, cx: &task::Context<'_>) -> Poll<Delivery> {
        let mut mailbox = self.mailbox.lock();
        if let Some(frame) = mailbox.large.as_mut().and_then(PayloadFrames::next) {
            return Poll::Ready(Delivery::Frame(frame));
        }
        mailbox.large = None;
        if !mailbox.small.is_empty() {
            return Poll::Ready(Delivery::Frame(mem::take(&mut mailbox.small).into()));
        }
        if !mem::replace(&mut mailbox.is_subscribed, true) {
            return Poll::Ready(Delivery::Unsubscribed);
        }
        mailbox.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Gives the reader's waker, if it waits.
    pub(in crate::relay) fn unsubscribe(&self) -> Option<Waker> {
        let mut mailbox = self.mailbox.lock();
        mailbox.is_subscribed = false;
        mailbox.reader.take()
    }

    /// Gives the reader's waker, if it waits.
    pub(super) fn post(
        &self,
        events: &[u8],
        budget: &Arc<ReaderBudget>,
    ) -> Result<Option<Waker>, Full> {
        let mut mailbox = self.mailbox.lock();
        if is_small(mailbox.small.len() + events.len()) {
            mailbox.small.extend_from_slice(events);
        } else if mailbox.large.is_none() && budget.has_room() {
            let all = [&mem::take(&mut mailbox.small), events].concat();
            mailbox.large = Some(budget.frames(all.into(), &self.hang_up));
        } else {
            return Err(Full);
        }
        Ok(mailbox.reader.take())
    }

    pub(super) fn context(&self) -> Option<&Context> {
        match &self.wants {
            Wants::Results(context, _) => Some(context),
            Wants::Notice(_) => None,
        }
    }

    pub(super) fn take_basis(&self) -> Option<u64> {
        self.mailbox.lock().basis.take()
    }
}
