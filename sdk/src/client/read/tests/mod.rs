mod all_flags;
mod allocations;
mod client;
mod hooks;
mod values;
mod watch;
