//! The program, as a process.

mod check;
mod eval;
mod folders;
mod generate;
mod generate_notes;
#[cfg(unix)]
mod manual;
mod pull;
#[cfg(unix)]
mod relay;
mod support;
mod unused;
mod unused_files;
