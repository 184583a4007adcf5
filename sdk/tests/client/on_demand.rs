//! on_demand
