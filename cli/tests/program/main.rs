//! The program, as a process.

mod check;
mod check_output;
mod diff;
#[cfg(unix)]
mod diff_properties;
mod eval;
mod eval_contexts;
mod folders;
mod generate;
mod generate_notes;
#[cfg(unix)]
mod manual;
mod pull;
#[cfg(unix)]
mod relay;
mod support;
mod test_cases;
mod unused;
mod unused_files;
