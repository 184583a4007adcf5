//! Every other call that an application makes, as a multiple of a plain read: that of a bool flag
//! that is the same for everyone, with events off.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flagkeel::migration::{Operation, Stage};
use flagkeel::open_feature::Provider;
use flagkeel::telemetry::{TracingHook, record_metrics};
use flagkeel::tower::FlagsLayer;
use flagkeel::{AllFlagsOptions, Client, Context, CustomEvent, SdkKind};
use futures_util::FutureExt;
use open_feature::EvaluationContext;
use open_feature::provider::FeatureProvider;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use tower::{Layer, Service, service_fn};

use super::{Bench, Figures, Subject, print_ratio, print_time};
use crate::sdk::{Analytics, Feed, Ours, Sdk};
use crate::timing::{Rounds, SAMPLE_TIME, nanos, once, sample};
use crate::workload::{Label, Profile, Read};

/// The most calls in a pass, so that the events of all have room until the flush.
const MAX_CALLS: usize = 4000;

pub(super) fn measure(bench: &Bench) -> Result<Figures> {
    let calls = Calls::new(bench)?;
    let mut figures = vec![
        ("open_feature_reads", calls.open_feature()?),
        ("context_json_reads", calls.contexts()?),
        ("secure_mode_reads", calls.secure_mode()?),
    ];
    calls.reads()?;
    calls.analytics()?;
    let large = bench.large()?;
    for bench in [Some(bench), large.as_ref()].into_iter().flatten() {
        println!("With {} flags", bench.workload.flags.len());
        Calls::new(bench)?.whole_set()?;
    }
    figures.push((
        "slowest_status_ms",
        status(large.as_ref().unwrap_or(bench))?,
    ));
    Ok(figures)
}

struct Calls<'a> {
    bench: &'a Bench,
    ours: Subject<Ours>,
    plain_reads: Vec<Read<'a>>,
    profiles: Vec<Profile>,
}

impl<'a> Calls<'a> {
    fn new(bench: &'a Bench) -> Result<Self> {
        Ok(Self {
            bench,
            ours: bench.subject(Analytics::Off)?,
            plain_reads: bench.workload.reads(Label::is_plain)?,
            profiles: bench.workload.profiles(),
        })
    }

    fn client(&self) -> &Client {
        &self.ours.sdk.0
    }

    fn key(&self, n: usize) -> &str {
        nth(&self.plain_reads, n).key
    }

    fn context(&self, n: usize) -> &Context {
        nth(&self.ours.contexts, n)
    }

    /// `call` gets a number to pick its input by.
    fn time<T>(&self, what: &str, call: impl FnMut(usize) -> T) -> Result<f64> {
        self.time_on(&self.ours.sdk, what, call)
    }

    /// The same for a call that records events, which `sdk` flushes after each round.
    fn time_on<T>(&self, sdk: &Ours, what: &str, mut call: impl FnMut(usize) -> T) -> Result<f64> {
        let mut repeat = |times: usize| {
            (0..times).for_each(|n| _ = black_box(call(n)));
            times
        };
        repeat(1);
        let times = (nanos(SAMPLE_TIME) / once(|| repeat(3))) as usize;
        let times = times.clamp(1, MAX_CALLS);
        let rounds = Rounds::repeat(|| {
            // The first pass brings the inputs back into the processor's caches.
            repeat(times);
            let time = once(|| repeat(times));
            sdk.flush()?;
            let plain = || (self.ours.sdk).read_all(&self.plain_reads, &self.ours.contexts);
            Ok([time, sample(plain)])
        })?;
        Ok(print_ratio(what, "a plain read", rounds.pair(0, 1)))
    }

    fn open_feature(&self) -> Result<f64> {
        let provider = Provider::new(self.client().clone());
        let convert = |profile: &Profile| {
            let context = EvaluationContext::default().with_targeting_key(&profile.key);
            (profile.texts.iter()).fold(context, |context, (name, text)| {
                context.with_custom_field(*name, text.as_str())
            })
        };
        let contexts = Vec::from_iter(self.profiles.iter().map(convert));
        let read = |n| at_once(provider.resolve_bool_value(self.key(n), nth(&contexts, n)));
        ensure!(read(0).is_ok(), "the provider gives no value");
        self.time("a read through OpenFeature, 5 attributes", read)
    }

    fn contexts(&self) -> Result<f64> {
        let users = Vec::from_iter(self.profiles.iter().map(|it| Ours::context(&it.key, it)));
        let texts = Vec::from_iter(users.iter().map(|user| json!(user).to_string()));
        let parse = |text: &str| serde_json::from_str::<Context>(text).expect("it is a context");
        let figure = self.time("a context from JSON, 6 attributes", |n| {
            parse(nth::<String>(&texts, n))
        })?;
        let mixed = Vec::from_iter(self.bench.workload.contexts.iter().map(Value::to_string));
        self.time("the same, the workload's contexts", |n| {
            parse(nth::<String>(&mixed, n))
        })?;
        self.time("serde_json's time to skip the first", |n| {
            serde_json::from_str::<IgnoredAny>(nth::<String>(&texts, n))
        })?;
        for count in [100, 10_000] {
            let attribute = |n| (format!("attribute-{n}"), json!(format!("value-{n}")));
            let mut large = Map::from_iter((0..count).map(attribute));
            large.extend([("kind", "user"), ("key", "u")].map(|(a, b)| (a.into(), b.into())));
            let large = Value::Object(large).to_string();
            self.time(&format!("the same, {count} attributes"), |_| parse(&large))?;
        }
        self.time("a context built, 6 attributes", |n| {
            let profile = nth(&self.profiles, n);
            Ours::context(&profile.key, profile)
        })?;
        self.time("a context to JSON", |n| {
            serde_json::to_string(nth(&users, n))
        })?;
        self.time("to_builder, and one more attribute", |n| {
            nth(&users, n).to_builder("user").set("cart", 3).build()
        })?;
        let org = Context::builder("acme").kind("org").name("Acme").build()?;
        let multi = |n| Context::multi([nth(&users, n).clone(), org.clone()]);
        self.time("Context::multi of two", multi)?;
        let both = multi(0)?;
        self.time("its canonical_key", |_| both.canonical_key())?;
        Ok(figure)
    }

    fn secure_mode(&self) -> Result<f64> {
        self.time("secure_mode_hash", |n| {
            self.client().secure_mode_hash(self.context(n))
        })
    }

    fn reads(&self) -> Result<()> {
        let client = self.client();
        let read = |client: &Client, n| client.variation(self.key(n), self.context(n), false);
        self.time("variation_detail", |n| {
            client.variation_detail(self.key(n), self.context(n), false)
        })?;
        self.time("a read of an unknown flag", |n| {
            client.variation("unknown", self.context(n), false)
        })?;
        self.time("a read as the wrong type", |n| {
            client.variation(self.key(0), self.context(n), 0)
        })?;
        self.time("for_context", |n| client.for_context(self.context(n)))?;
        self.time("for_context_async", |n| {
            at_once(client.for_context_async(self.context(n)))
        })?;
        let any = self.bench.workload.reads(Label::is_scalar)?;
        self.time("explain, any flag", |n| {
            client.explain(nth(&any, n).key, self.context(n))
        })?;
        let layer = FlagsLayer::new(client.clone(), |_| Context::user("u-17"));
        let mut service = layer.layer(service_fn(|_| ready(Ok::<_, Infallible>(()))));
        self.time("a request through the tower layer", |_| {
            at_once(service.call(http::Request::new(())))
        })?;

        let builder = Ours::builder(&self.ours.mock.url(), Feed::Fdv2Stream, Analytics::Off);
        let hooked = Ours::ready(builder.hook(TracingHook::new()))?;
        self.time("a read with the tracing hook", |n| read(&hooked.0, n))?;
        let overridden = self.bench.subject::<Ours>(Analytics::Off)?;
        let overridden = &overridden.sdk.0;
        (0..100).for_each(|n| overridden.set_override(&format!("other-{n}"), true));
        self.time("a read beside 100 overrides", |n| read(overridden, n))?;
        self.time("set_override beside those", |n| {
            overridden.set_override("other-0", n)
        })?;
        (100..10_000).for_each(|n| overridden.set_override(&format!("other-{n}"), true));
        self.time("set_override beside 10,000", |n| {
            overridden.set_override("other-0", n)
        })?;
        Ok(())
    }

    fn analytics(&self) -> Result<()> {
        let counting = self.bench.subject::<Ours>(Analytics::On)?;
        let (sdk, client) = (&counting.sdk, &counting.sdk.0);
        self.time_on(sdk, "identify", |n| client.identify(self.context(n)))?;
        self.time_on(sdk, "track, with data and a metric", |n| {
            let event = CustomEvent::new("checkout").data(json!({"items": 3}));
            client.track(event.metric(9.5), self.context(n));
        })?;
        counting.mock.set_value("stage", "live");
        while client
            .variation("stage", self.context(0), None::<String>)
            .is_none()
        {
            std::thread::yield_now();
        }
        self.time_on(sdk, "a migration's read and its tracker", |n| {
            let (stage, tracker) = client.migration_variation("stage", self.context(n), Stage::Off);
            tracker.invoked(stage.authoritative());
            tracker.finish(Operation::Read);
        })?;
        self.time("event_stats", |_| client.event_stats())?;
        Ok(())
    }

    /// The calls whose time could grow with the number of flags.
    fn whole_set(&self) -> Result<()> {
        let client = self.client();
        let all = |n, options| client.all_flags(self.context(n), options);
        let client_side = AllFlagsOptions::new().client_side_only(true);
        let shown = all(0, client_side).iter().count();
        self.time("all_flags", |n| all(n, AllFlagsOptions::new()))?;
        self.time(&format!("the same, {shown} client-side flags"), |n| {
            all(n, client_side)
        })?;
        self.time("bootstrap_json", |n| client.bootstrap_json(self.context(n)))?;
        let mut visible = client.visible_flags(SdkKind::Browser);
        visible.catch_up();
        self.time("the same flags through visible_flags", |n| {
            let (results, mut json) = (visible.for_context(self.context(n)), Vec::new());
            (results.iter()).for_each(|result| result.write_json(&mut json, false));
            json
        })?;
        self.time("status", |_| client.status())?;
        self.time("status as JSON", |_| {
            serde_json::to_string(&client.status())
        })?;
        self.time("record_metrics", |_| record_metrics(client, &[]))?;
        self.time("history_of", |n| client.history_of(self.key(n)))?;
        self.time("watch_variation", |n| {
            client.watch_variation(self.key(n), self.context(n).clone(), false)
        })?;
        Ok(())
    }
}

/// The slowest status as JSON, of those from the start until one has the fingerprint, and the one
/// after a change.
fn status(bench: &Bench) -> Result<f64> {
    let (mock, user, mut changes) = (bench.mock(), Context::user("u-17")?, 0);
    let rounds = Rounds::repeat(|| {
        let ours = Ours::connect(&mock.url(), Feed::Fdv2Stream, Analytics::Off)?;
        let (ready, mut slowest, mut json) = (Instant::now(), 0.0_f64, Value::Null);
        while json["fingerprint"].is_null() {
            std::thread::sleep(Duration::from_millis(1));
            slowest = slowest.max(once(|| {
                json = json!(ours.0.status());
                1
            }));
        }
        let until_fingerprint = nanos(ready.elapsed());
        changes += 1;
        mock.set_value("changing", changes);
        while ours.0.variation("changing", &user, 0) != changes {
            std::thread::sleep(Duration::from_millis(1));
        }
        let after_change = once(|| usize::from(json!(ours.0.status())["fingerprint"].is_string()));
        Ok([slowest, until_fingerprint, after_change])
    })?;
    let [slowest, until_fingerprint, after_change] = rounds.medians();
    print_time("the slowest status as JSON after a start", slowest);
    print_time("from ready until it has the fingerprint", until_fingerprint);
    print_time("the status as JSON after a change", after_change);
    Ok(slowest.max(after_change) / 1e6)
}

/// None of these futures waits, and an executor would add its own time.
fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("it is ready at once")
}

fn nth<T>(inputs: &[T], n: usize) -> &T {
    &inputs[n % inputs.len()]
}
