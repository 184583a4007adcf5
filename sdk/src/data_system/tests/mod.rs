//! The data system at production timings, on a virtual clock.

mod client;
mod data;
mod directives;
mod failover;
mod fleet;
mod requests;
mod rig;
mod simulation;
mod status;
mod waits;
