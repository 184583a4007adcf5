//! What the cache file costs while flags keep changing.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;

use super::{Bench, Figures};
use crate::sdk::{Ours, PATIENCE};

const BETWEEN_CHANGES: Duration = Duration::from_millis(20);
const WRITES: u32 = 4;

/// All of the process counts: the writes, the updates themselves and the service.
pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let (mock, folder) = (bench.mock(), tempfile::tempdir()?);
    let path = folder.path().join("flags.cache");
    let _client = Ours::connect_with_cache(&mock.url(), &path)?;
    let written_at = || fs::metadata(&path).and_then(|file| file.modified()).ok();
    let mut changes = 0;
    let mut change_until_written = || {
        let (last, start) = (written_at(), Instant::now());
        while written_at() == last {
            ensure!(start.elapsed() < PATIENCE, "the cache file is not written");
            changes += 1;
            mock.set_value("changing", changes);
            thread::sleep(BETWEEN_CHANGES);
        }
        Ok(())
    };
    (0..2).try_for_each(|_| change_until_written())?;
    let (start, cpu_start) = (Instant::now(), ProcessTime::now());
    (0..WRITES).try_for_each(|_| change_until_written())?;
    let share = cpu_start.elapsed().div_duration_f64(start.elapsed());
    let interval = start.elapsed() / WRITES;
    println!(
        "  with 50 changes a second it is written every {interval:.2?}, for {share:.3} of a core"
    );
    Ok(vec![("cache_core_share", share)])
}
