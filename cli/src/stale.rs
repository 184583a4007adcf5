//! Saying that a relay's flags are stale.

use std::time::Duration;

use crate::output::warn;

/// A relay says that flags of unknown age are at least this old.
const UNKNOWN_AGE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Says nothing of flags that were current during the time that it `took` to fetch them.
pub(crate) fn warn_if_stale(age: Duration, took: Duration) {
    if age >= UNKNOWN_AGE {
        warn("the relay's flags are stale: the flag service has not confirmed them");
    } else if age > took {
        let age = humantime::format_duration(Duration::from_secs(age.as_secs().max(1)));
        warn(format_args!(
            "the relay's flags are stale: they were last known to be current {age} ago"
        ));
    }
}
