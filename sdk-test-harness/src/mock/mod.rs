//! A mock flag service: real HTTP on loopback, FDv2 and FDv1, an events sink, and faults.
//!
//! It has its own thread and runtime, and its controls are synchronous, so it serves plain tests,
//! tests on a paused clock and benchmarks alike.
//!
//! ```
//! use sdk_test_harness::mock::{Changes, Data, Endpoint, Fault, MockService};
//!
//! let mock = MockService::with_data(Data::new().value("banner", "blue"));
//! let base_url = mock.url(); // for the SDK's streams, polls and events
//! assert!(base_url.starts_with("http://127.0.0.1:"));
//!
//! // Changes reach open streams at once, and later polls as a delta.
//! mock.set_value("banner", "green");
//! mock.apply(Changes::new().value("left", 2).value("right", 2));
//! assert_eq!(mock.data().len(), 3);
//!
//! // Faults meet new requests; open streams have to be dropped to meet them.
//! mock.fault(Endpoint::Poll, Fault::status(503).header("Retry-After", "3").times(2));
//! mock.fault(Endpoint::Stream, Fault::status(401));
//! mock.drop_streams();
//! mock.heal(Endpoint::Stream);
//! assert_eq!(mock.request_count(Endpoint::Stream), 0);
//! ```
//!
//! [`Endpoint`] lists the routes and [`Fault`] what can go wrong on them.

mod connection;
mod control;
mod data;
mod exchange;
mod fault;
mod hangup;
mod inspect;
mod pages;
mod record;
mod reply;
mod routes;
mod service;
mod sink;
mod state;
mod store;
mod streams;
mod tls;
mod wire;

pub(crate) use data::constant_flag;
pub use data::{Changes, Data};
pub use fault::Fault;
pub use record::{Endpoint, Request};
pub use service::{MockBuilder, MockService};
