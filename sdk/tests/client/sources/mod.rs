//! Which source's flags are served, and which sources there are.

mod defaults;
mod drips;
mod precedence;
mod selectors;
mod wrappers;

use flagkeel::Timers;

use crate::support::{INSTANT, PATIENCE, service};

fn quick() -> Timers {
    Timers::new()
        .retry_delay(INSTANT)
        .max_retry_delay(INSTANT)
        .failover_delay(INSTANT)
        .min_poll_interval(INSTANT)
        .first_result(PATIENCE)
}
