//! The dispatcher on a virtual clock, against a model of the service.

mod closing;
mod failures;
mod many_batches;
mod model_service;
mod random_runs;
mod rig;
