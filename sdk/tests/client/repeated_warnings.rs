//! Mistakes that an application makes on every request, and that must not flood its log.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use flagkeel::{CustomEvent, EvaluationInfo, Hook, HookData, TrackInfo};
use sdk_test_harness::mock::{Data, MockService};

use crate::child::{is_child, rerun};
use crate::log_lines::Log;
use crate::support::{builder, number, ready, user};

struct Broken(Arc<AtomicUsize>);

impl Hook for Broken {
    fn before_evaluation(&self, _: &EvaluationInfo<'_>) -> HookData {
        self.0.fetch_add(1, Relaxed);
        panic!("no tracer");
    }

    fn after_track(&self, _: &TrackInfo<'_>) {
        panic!("no meter");
    }
}

#[test]
fn a_hook_that_always_panics_is_logged_once_for_each_stage() {
    if !is_child() {
        return rerun(&[("RUST_BACKTRACE", "0")]);
    }
    let log = Log::capture();
    let calls = Arc::new(AtomicUsize::new(0));
    let mock = MockService::with_data(Data::new().value("limit", 1));
    let client = ready(builder(&mock).hook(Broken(Arc::clone(&calls))));
    for _ in 0..1000 {
        assert_eq!(number(&client, "limit"), 1);
        client.track(CustomEvent::new("sale").metric(f64::NAN), &user());
    }
    client.close_blocking().unwrap();

    let log = log.take().concat();
    for cause in ["no tracer", "no meter", "not finite"] {
        assert_eq!(log.matches(cause).count(), 1, "{cause}");
    }
    assert_eq!(calls.load(Relaxed), 1000);
}
