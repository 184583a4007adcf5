//! The process under test: two clients, their readers, and a log at trace level that is searched.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use flagkeel::sources::{Fdv1Polling, Polling, Streaming};
use flagkeel::{Client, DataSystem, Events, HttpSettings, State, Timers};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::support::{KEY, number, ready, user, wait_until};

pub(super) const PROXY_PASSWORD: &str = "proxy-hunter2";
/// The server puts this after a line break, to see whether it can write a line of our log.
pub(super) const FORGED_LINE: &str = "ERROR forged";

static LOG_LINES: AtomicUsize = AtomicUsize::new(0);
static HAS_LEAKED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Usage {
    pub(super) resident_kib: usize,
    pub(super) tasks: usize,
    pub(super) sockets: usize,
}

pub(super) fn run() {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(|| Search)
        .init();
    let runtime = Runtime::new().unwrap();
    let clients = start_clients(&runtime);
    let is_over = AtomicBool::new(false);

    thread::scope(|scope| {
        for client in &clients {
            scope.spawn(|| read_pairs(client, &is_over));
        }
        let answering = scope.spawn(|| {
            for latest in io::stdin()
                .lines()
                .map(|line| line.unwrap().parse::<i64>().unwrap())
            {
                let is_current = |client| {
                    number(client, "left") == latest && client.status().state() == State::Valid
                };
                wait_until("every client to be current", || {
                    clients.iter().all(is_current)
                });
                println!(
                    "\n{}",
                    serde_json::to_string(&lasting_usage(&runtime)).unwrap()
                );
            }
        });
        let outcome = answering.join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });

    for client in &clients {
        tracing::info!(?client, status = ?client.status());
        // Events may be lost to the faults; that is not what is checked here.
        let _ = client.close_blocking();
    }
    wait_until("every task to end", || {
        runtime.metrics().num_alive_tasks() == 0
    });
    assert!(LOG_LINES.load(SeqCst) > 100 && !HAS_LEAKED.load(SeqCst));
}

/// One goes straight to the service. The other goes through a proxy, and prefers an impostor.
fn start_clients(runtime: &Runtime) -> [Client; 2] {
    let setting = |name| env::var(name).unwrap();
    let ms = Duration::from_millis;
    let timers = Timers::new()
        .retry_delay(ms(10))
        .max_retry_delay(ms(100))
        .park_delay(ms(100))
        .max_park_delay(ms(400))
        .failover_delay(ms(10))
        .first_result(ms(300))
        .response_timeout(ms(300))
        .stalled_transfer(ms(300))
        .read_timeout(ms(400))
        .fallback_after(ms(300))
        .recover_after(ms(1500))
        .reset_threshold(ms(100))
        .min_poll_interval(ms(50));
    let start = |first: DataSystem, http: HttpSettings| {
        let sources = first
            .synchronizer(Streaming::new())
            .synchronizer(Polling::new().interval(ms(50)));
        let sources = sources
            .fdv1_fallback(Fdv1Polling::new().interval(ms(50)))
            .timers(timers.clone());
        let builder = Client::builder(KEY)
            .base_url(setting("SOAK_SERVICE"))
            .data_system(sources)
            .http(http);
        let builder = builder
            .events(Events::new().flush_interval(ms(50)))
            .runtime(runtime.handle().clone());
        tracing::info!(?builder);
        ready(builder)
    };
    let impostor = Streaming::new().base_url(setting("SOAK_IMPOSTOR"));
    let proxy = format!("http://me:{PROXY_PASSWORD}@{}", setting("SOAK_PROXY"));
    [
        start(DataSystem::custom(), HttpSettings::new()),
        start(
            DataSystem::custom().synchronizer(impostor),
            HttpSettings::new().proxy(proxy),
        ),
    ]
}

/// The two flags always change together, and only ever go up.
fn read_pairs(client: &Client, is_over: &AtomicBool) {
    let mut highest = 0;
    while !is_over.load(SeqCst) {
        let view = client.for_context(&user());
        let left = view.variation("left", -1);
        thread::sleep(Duration::from_micros(200));
        assert_eq!(view.variation("right", -1), left);
        assert!(
            left >= highest,
            "the flags went back from {highest} to {left}"
        );
        highest = left;
    }
}

/// The least that is in use over two seconds. A request in flight passes, and a leak does not.
fn lasting_usage(runtime: &Runtime) -> Usage {
    let sample = |_| {
        thread::sleep(Duration::from_millis(20));
        usage(runtime)
    };
    (0..100)
        .map(sample)
        .min_by_key(|usage| usage.tasks + usage.sockets)
        .unwrap()
}

fn usage(runtime: &Runtime) -> Usage {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap();
    let targets = fs::read_dir("/proc/self/fd")
        .unwrap()
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    Usage {
        resident_kib: resident.trim_end_matches("kB").trim().parse().unwrap(),
        tasks: runtime.metrics().num_alive_tasks(),
        sockets: targets
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count(),
    }
}

/// Takes each log record, of the SDK and of the libraries under it, and looks for what must not be there.
struct Search;

impl io::Write for Search {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        let proxy_credentials = BASE64_STANDARD.encode(format!("me:{PROXY_PASSWORD}"));
        let forbidden = [
            KEY,
            PROXY_PASSWORD,
            &proxy_credentials,
            &format!("\n{FORGED_LINE}"),
        ];
        if forbidden.iter().any(|secret| text.contains(secret)) {
            eprintln!("this must not be logged: {text}");
            HAS_LEAKED.store(true, SeqCst);
        }
        LOG_LINES.fetch_add(1, SeqCst);
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
