//! Where the events of an environment's browsers and phones are held.

use flagkeel::{Client, EventForwarder};
use parking_lot::Mutex;

use super::config::{FrontEnds, Limits};
use super::descriptors::public_requests;
use super::directory::Audience;

pub(super) struct PublicForwarders {
    /// The capacity of each audience, so that neither can take the other's room.
    capacity: usize,
    max_requests: usize,
    browsers: Mutex<Option<EventForwarder>>,
    phones: Mutex<Option<EventForwarder>>,
}

impl PublicForwarders {
    pub(super) fn new(limits: &Limits, event_requests: usize) -> Self {
        Self {
            capacity: limits.public_held_event_bytes / 2,
            max_requests: public_requests(event_requests),
            browsers: Mutex::default(),
            phones: Mutex::default(),
        }
    }

    /// Held events move to a new credential. If theirs is only removed, they are still sent with
    /// it.
    pub(super) fn follow(&self, client: &Client, front: &FrontEnds) {
        let (client_id, mobile_key) = (front.client_id.as_ref(), front.mobile_key.as_ref());
        let browsers = client_id.map(|id| client.browser_event_forwarder(id, self.capacity));
        let phones = mobile_key.map(|key| client.mobile_event_forwarder(key, self.capacity));
        for (place, made) in [(&self.browsers, browsers), (&self.phones, phones)] {
            match made {
                Some(Ok(made)) => *place.lock() = Some(made.max_requests(self.max_requests)),
                Some(Err(why)) => tracing::error!("{why}"),
                None => {}
            }
        }
    }

    pub(super) fn of(&self, audience: Audience) -> Option<EventForwarder> {
        match audience {
            Audience::Browser => self.browsers.lock().clone(),
            Audience::Phone => self.phones.lock().clone(),
        }
    }

    pub(super) fn all(&self) -> Vec<EventForwarder> {
        let audiences = [Audience::Browser, Audience::Phone].into_iter();
        audiences.filter_map(|audience| self.of(audience)).collect()
    }
}
