//! The dispatcher on a virtual clock, against a model of the service.

mod model;
mod rig;
mod scenes;
mod simulation;
