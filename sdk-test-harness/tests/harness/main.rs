//! The mock, the proxy, the flag files and the command line, tested from outside over sockets.

mod client;
mod data;
mod events;
mod faults;
mod flag_file;
mod pages;
mod run;
mod serve;
mod transport;
