//! The outage tour.

fn main() {}
