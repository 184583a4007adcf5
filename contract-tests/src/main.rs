//! The test service.

fn main() {}
