//! The flag service: its true state, what befalls each request, and what it has seen clients do.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::event_sink::EventSink;
use super::history::History;
use super::random::Random;
use super::{HOUR, secs};

pub(super) const MAX_LATENCY: Duration = Duration::from_millis(300);
const HEARTBEAT: Duration = secs(180);
const RELAY_HEARTBEAT: Duration = secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Stream,
    Poll,
    Fdv1Stream,
    Fdv1Poll,
    Custom,
    Events,
}

/// What the service is like when nothing is wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ServiceKind {
    Ordinary,
    /// Every FDv2 response directs the client to FDv1.
    Directing,
    /// Every state is named `offline`.
    OfflineRelay,
    /// It has only the FDv1 stream.
    OldRelay,
    /// Flagkeel relays behind a balancer, some of which are cut off from the service in a storm.
    Replicas,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Behaviour {
    Healthy,
    Refused,
    Hangs,
    Status(u16),
    RetryAfter(u64),
    Garbled,
    /// The connection breaks part of the way through.
    Cut,
    /// A byte every three seconds.
    Drips,
    /// Good headers, and then nothing.
    Silent,
    Directed {
        ttl: u64,
    },
}

/// A replica that is cut off.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lag {
    /// The last state that it had.
    pub(super) state: i64,
    pub(super) since: Instant,
    /// It serves that state from a last-resort file.
    pub(super) is_last_resort: bool,
}

/// What an open stream has to do next.
pub(super) enum Due {
    Change { from: i64, to: i64 },
    Heartbeat,
    Break,
}

/// A stream that died without a word, after it had brought `state`.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeadStream {
    pub(super) state: i64,
    pub(super) last_byte: Instant,
    pub(super) closed: Option<Instant>,
    /// No stream may pass for healthy after this long without a byte.
    pub(super) read_timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Service {
    state: Arc<Mutex<Records>>,
    /// Told of each change of state or of the weather.
    stirred: Arc<Notify>,
}

pub(super) struct Records {
    pub(super) history: History,
    pub(super) service_kind: ServiceKind,
    pub(super) sink: EventSink,
    pub(super) requests: u64,
    pub(super) open_requests: u32,
    /// What clients have done wrong.
    pub(super) violations: Vec<String>,
    /// A client may have been made to wait until then.
    pub(super) excused_until: Instant,
    pub(super) dead_streams: Vec<DeadStream>,
    /// The environment that the latest SDK key opens.
    pub(super) environment: u64,
    lags: Vec<Lag>,
    random: Random,
    /// For each route, how many requests in 100 meet a fault.
    fault_rates: HashMap<Route, u32>,
    asked_to_wait: HashMap<Route, Range<Instant>>,
}

impl Service {
    pub(super) fn new(service_kind: ServiceKind, seed: u64) -> Self {
        let records = Records {
            history: History::new(),
            service_kind,
            sink: EventSink::default(),
            requests: 0,
            open_requests: 0,
            violations: Vec::new(),
            excused_until: Instant::now(),
            dead_streams: Vec::new(),
            environment: 0,
            lags: Vec::new(),
            random: Random::new(seed),
            fault_rates: HashMap::new(),
            asked_to_wait: HashMap::new(),
        };
        Self {
            state: Arc::new(Mutex::new(records)),
            stirred: Arc::default(),
        }
    }

    pub(super) fn records(&self) -> MutexGuard<'_, Records> {
        self.state.lock()
    }

    pub(super) fn change_flags(&self) {
        self.records().history.change();
        self.stirred.notify_waiters();
    }

    pub(super) fn begin_storm(&self) {
        use Route::*;
        let records = &mut *self.records();
        let is_total = records.random.percent(30);
        for route in [Stream, Poll, Fdv1Stream, Fdv1Poll, Custom, Events] {
            let rate = records.random.pick(&[0, 30, 90, 100]);
            records
                .fault_rates
                .insert(route, if is_total { 100 } else { rate });
        }
        if records.service_kind == ServiceKind::Replicas {
            records.lags.push(Lag {
                state: records.history.current(),
                since: Instant::now(),
                is_last_resort: records.random.percent(20),
            });
        }
        self.stirred.notify_waiters();
    }

    pub(super) fn end_storm(&self) {
        self.records().fault_rates.clear();
        self.records().lags.clear();
    }

    /// A new process knows nothing of what the last one was told.
    pub(super) fn forget_client(&self) {
        self.records().asked_to_wait.clear();
    }

    /// Takes a request, and gives its fate once the answer is due.
    pub(super) async fn receive(&self, route: Route) -> (Connection, Behaviour) {
        let (latency, behaviour) = self.records().admit(route);
        let lag = self.records().balance(route);
        let environment = self.records().environment;
        let connection = Connection {
            service: self.clone(),
            route,
            lag,
            environment,
            sent: 0,
            last_byte: Instant::now(),
            is_dead: false,
        };
        sleep(latency).await;
        self.records().note_answer(route, behaviour);
        if behaviour == Behaviour::Hangs {
            std::future::pending::<()>().await;
        }
        (connection, behaviour)
    }
}

impl Records {
    fn admit(&mut self, route: Route) -> (Duration, Behaviour) {
        self.requests += 1;
        self.open_requests += u32::from(route != Route::Events);
        if self.open_requests > 1 {
            self.violations.push(format!(
                "{route:?} was asked while another request was open"
            ));
        }
        if self
            .asked_to_wait
            .get(&route)
            .is_some_and(|wait| wait.contains(&Instant::now()))
        {
            self.violations
                .push(format!("{route:?} was asked before its Retry-After"));
        }
        let latency = self.random.time(&[0, 1]).min(MAX_LATENCY);
        let is_fdv2 = matches!(route, Route::Stream | Route::Poll);
        let is_unlucky = self.is_unlucky(route);
        let behaviour = match self.service_kind {
            ServiceKind::OldRelay if is_fdv2 || route == Route::Fdv1Poll => Behaviour::Status(404),
            _ if is_unlucky => self.fault(is_fdv2),
            ServiceKind::Directing if is_fdv2 => Behaviour::Directed {
                ttl: self.random.pick(&[300, 3600]),
            },
            _ => Behaviour::Healthy,
        };
        (latency, behaviour)
    }

    /// Half of the requests go to a replica that is cut off, if any is.
    fn balance(&mut self, route: Route) -> Option<Lag> {
        let is_lagging = route != Route::Custom && !self.lags.is_empty() && self.random.percent(50);
        is_lagging.then(|| self.random.pick(&self.lags))
    }

    fn is_unlucky(&mut self, route: Route) -> bool {
        self.random
            .percent(self.fault_rates.get(&route).copied().unwrap_or(0))
    }

    fn fault(&mut self, can_direct: bool) -> Behaviour {
        use Behaviour::*;
        let status = Status(self.random.pick(&[400, 408, 413, 500, 503, 503, 401]));
        let wait = RetryAfter(self.random.pick(&[1, 20, 200]));
        let ttl = self.random.pick(&[1, 60, 600]);
        let rare = if can_direct {
            Directed { ttl }
        } else {
            Refused
        };
        self.random.pick(&[
            Refused, Refused, status, status, wait, Hangs, Garbled, Cut, Drips, Silent, rare,
        ])
    }

    fn note_answer(&mut self, route: Route, behaviour: Behaviour) {
        match behaviour {
            Behaviour::RetryAfter(seconds) if route != Route::Custom => {
                // A request of this very moment may have been sent before the answer was read.
                let now = Instant::now();
                self.asked_to_wait
                    .insert(route, now + Duration::from_nanos(1)..now + secs(seconds));
            }
            Behaviour::Status(401) => self.excuse(HOUR),
            Behaviour::Directed { ttl } if self.service_kind != ServiceKind::Directing => {
                self.excuse(secs(ttl) * 5 / 4)
            }
            _ => {}
        }
    }

    fn excuse(&mut self, time: Duration) {
        self.excused_until = self.excused_until.max(Instant::now() + time);
    }
}

/// A request that is open until this is dropped.
pub(super) struct Connection {
    pub(super) service: Service,
    route: Route,
    lag: Option<Lag>,
    pub(super) environment: u64,
    /// The last state that it brought.
    sent: i64,
    last_byte: Instant,
    is_dead: bool,
}

impl Connection {
    /// Gives the current state, which the caller is to send.
    pub(super) fn take_state(&mut self) -> i64 {
        (self.sent, self.last_byte) = (self.state(), Instant::now());
        self.sent
    }

    pub(super) fn state(&self) -> i64 {
        let current = self.service.records().history.current();
        self.lag.map_or(current, |lag| lag.state)
    }

    /// How old a relay says that its flags are, in milliseconds. `None` if this is no relay.
    pub(super) fn declared_age(&self) -> Option<u128> {
        let age = match self.lag {
            Some(lag) if lag.is_last_resort => secs(55 * 365 * 24 * 3600),
            Some(lag) => lag.since.elapsed() + Duration::from_millis(1),
            None => Duration::ZERO,
        };
        let is_relay = self.service.records().service_kind == ServiceKind::Replicas
            && self.route != Route::Custom;
        is_relay.then_some(age.as_millis())
    }

    /// Waits for what a stream is to do next. One that dies without a word never returns.
    pub(super) async fn next(&mut self) -> Due {
        let from = self.sent;
        let is_behind = |this: &Self| this.state() != from;
        if !is_behind(self) {
            let heartbeat = self.declared_age().map_or(HEARTBEAT, |_| RELAY_HEARTBEAT);
            let _ = timeout(heartbeat, self.service.stirred.notified()).await;
        }
        self.lag.take_if(|_| self.service.records().lags.is_empty());
        let (is_unlucky, is_silent) = {
            let mut records = self.service.records();
            (records.is_unlucky(self.route), records.random.percent(25))
        };
        match (is_unlucky, is_silent) {
            (true, true) => {
                self.is_dead = true;
                let read_timeout = self.declared_age().map_or(secs(300), |_| secs(65));
                self.service.records().dead_streams.push(DeadStream {
                    state: self.sent,
                    last_byte: self.last_byte,
                    closed: None,
                    read_timeout,
                });
                std::future::pending().await
            }
            (true, false) => Due::Break,
            _ if is_behind(self) => Due::Change {
                from,
                to: self.take_state(),
            },
            _ => {
                self.last_byte = Instant::now();
                Due::Heartbeat
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut records = self.service.records();
        records.open_requests -= u32::from(self.route != Route::Events);
        if let Some(stream) = records.dead_streams.last_mut().filter(|_| self.is_dead) {
            stream.closed = Some(Instant::now());
        }
    }
}
