//! Assertions that fail a scenario and not the process.
//!
//! Tests must hold on a loaded machine. So something that should happen is awaited patiently, and
//! timing is checked only from below: load can make an SDK late, but never early.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use crate::mock::{Endpoint, MockService, Request};

/// The error says what was expected and what was found.
pub(super) type Check<T = ()> = Result<T, String>;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_millis(20);

pub(super) fn ensure(what: &str, holds: bool, found: impl Debug) -> Check {
    if holds {
        Ok(())
    } else {
        Err(format!("expected {what}, but found {found:?}"))
    }
}

pub(super) fn equal<T: PartialEq<U> + Debug, U: Debug>(what: &str, found: T, expected: U) -> Check {
    ensure(
        &format!("{what} to be {expected:?}"),
        found == expected,
        found,
    )
}

/// Tries until the check passes, and gives its last failure if it never does.
pub(super) fn eventually<T>(mut check: impl FnMut() -> Check<T>) -> Check<T> {
    let began = Instant::now();
    loop {
        match check() {
            Err(why) if began.elapsed() > TIMEOUT => {
                return Err(format!("after {TIMEOUT:?}: {why}"));
            }
            Err(_) => thread::sleep(RECHECK),
            passed => return passed,
        }
    }
}

/// Fails if the check does at any time in the next `millis`.
pub(super) fn throughout(millis: u64, mut check: impl FnMut() -> Check) -> Check {
    let began = Instant::now();
    while began.elapsed() < Duration::from_millis(millis) {
        check()?;
        thread::sleep(RECHECK);
    }
    check()
}

/// Waits for the first `N` requests to `endpoint`.
pub(super) fn requests<const N: usize>(
    mock: &MockService,
    endpoint: Endpoint,
) -> Check<[Request; N]> {
    eventually(|| {
        let seen = mock.requests(endpoint);
        let first = seen.first_chunk().cloned();
        first.ok_or_else(|| format!("expected {N} requests to {endpoint:?}, but found {seen:?}"))
    })
}

pub(super) fn request_count(mock: &MockService, endpoint: Endpoint, expected: usize) -> Check {
    equal(
        &format!("the number of requests to {endpoint:?}"),
        mock.request_count(endpoint),
        expected,
    )
}

/// Waits until exactly `count` streams are open.
pub(super) fn open_streams(mock: &MockService, count: usize) -> Check {
    eventually(|| equal("the number of open streams", mock.open_streams(), count))
}

pub(super) fn waited(earlier: &Request, later: &Request, at_least_millis: u64) -> Check {
    let gap = later.time.duration_since(earlier.time);
    let what = format!("{at_least_millis} ms or more from {earlier:?} to {later:?}");
    ensure(&what, gap >= Duration::from_millis(at_least_millis), gap)
}
