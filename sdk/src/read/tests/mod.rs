mod all_flags;
mod allocations;
mod hooks;
mod values;
mod watch;
