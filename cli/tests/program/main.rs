//! The program, as a process.

mod check;
mod eval;
mod folders;
mod generate;
#[cfg(unix)]
mod manual;
mod pull;
#[cfg(unix)]
mod relay;
mod support;
