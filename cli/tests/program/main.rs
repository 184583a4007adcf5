//! The program, as a process.

mod check;
mod diff;
#[cfg(unix)]
mod diff_properties;
mod eval;
mod eval_contexts;
mod generate;
#[cfg(unix)]
mod manual;
mod pull;
#[cfg(unix)]
mod relay;
mod support;
