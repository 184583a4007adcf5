mod all_flags;
mod allocations;
mod causes;
mod client;
mod hooks;
mod values;
mod watch;
