//! The data system at production timings, on a virtual clock.

mod client;
mod data;
mod directives;
mod failover;
mod fleet;
mod last_resort;
mod requests;
mod rig;
mod status;
mod waits;
