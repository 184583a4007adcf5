//! Tests of the built service, over HTTP.

mod protocol;
mod scenarios;
mod support;
