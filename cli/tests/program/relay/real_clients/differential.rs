//! Every SDK behind the relay or the mock gives the values of a client that reads the files itself.
//!
//! `FLAGKEEL_SEEDS=1000` sets how many seeds are run, and `FLAGKEEL_SEEDS=17..18` replays one.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use flagkeel::sources::{Fdv1Streaming, Streaming};
use flagkeel::{AllFlagsOptions, Client, Context};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::draft::{COUNTERS, Draft};
use super::generator::{FLAGS, Generator};
use super::process::{Language, RealClient};
use super::rig::{Rig, Setup};
use crate::relay::{PATIENCE, client_of, user};

const QUICK_SEEDS: u64 = 100;
/// How many cases run at once. A case mostly waits for a save to be noticed.
const LANES: usize = 6;
const STEPS: usize = 4;
const CONTEXTS: usize = 12;
const DEFAULT: &str = "the default";
const SDKS: [(Language, &str); 5] = [
    (Language::Python, "fdv1"),
    (Language::Python, "fdv2"),
    (Language::Node, "fdv1"),
    (Language::Node, "fdv2"),
    (Language::Rust, "fdv1"),
];

#[test]
#[ignore = "run .ci/real-clients"]
fn they_give_our_values_for_generated_files() {
    run_all(seeds(), |&seed, processes| {
        let mut random = Generator::new(seed);
        let setup = random.rng.choice(Setup::ALL).unwrap();
        random.has_service = setup.has_service();
        let (mut flags, mut overrides) = (Draft::flags(&mut random), Draft::overrides(&mut random));
        let mut rig = Rig::new(setup, &flags.name, &overrides.name);
        rig.save_flags(&flags.edit(&mut random, 95));
        if setup.has_overrides() && random.chance(40) {
            rig.save_overrides(&overrides.edit(&mut random, 30));
        }
        rig.start(2);
        let keys = FLAGS.iter().chain(&COUNTERS).map(|&key| key.into());
        let contexts = (0..CONTEXTS).map(|_| random.context());
        let reads = Reads::new(keys.collect(), contexts.collect());
        let mut story = format!("{setup:?}: start");
        let clients = Clients::streaming(processes, &rig);
        clients.compare(&rig, &reads, &story);

        for _ in 0..STEPS {
            let is_away = random.chance(40);
            if is_away {
                story += ", disconnect";
                rig.disconnect();
            }
            match random.rng.u8(..if setup.has_overrides() { 7 } else { 2 }) {
                0 if is_away => {}
                0..=2 => {
                    story += ", save";
                    rig.save_flags(&flags.edit(&mut random, 25));
                }
                3..=4 if rig.is_overriding() => {
                    story += ", end the overrides";
                    rig.delete_overrides();
                }
                _ => {
                    story += ", override";
                    rig.save_overrides(&overrides.edit(&mut random, 30));
                }
            }
            if is_away && random.chance(50) {
                story += ", restart";
                rig.restart();
            } else if is_away {
                story += ", move";
                rig.move_to_another_replica();
            }
            clients.compare(&rig, &reads, &story);
        }
        clients.poll_and_close(&rig, &reads, &story);
    });
}

#[test]
#[ignore = "run .ci/real-clients"]
fn they_give_our_values_for_each_recipe_of_the_manual() {
    let (recipes, mut contexts) = manual();
    assert!(recipes.len() >= 14 && contexts.len() >= 10);
    let mut random = Generator::new(0);
    contexts.extend((0..CONTEXTS).map(|_| random.context()));
    let cases = recipes
        .iter()
        .flat_map(|it| Setup::ALL.map(|setup| (it, setup)));
    run_all(cases, |&(recipe, setup), processes| {
        let mut rig = Rig::new(setup, "flags.yaml", "overrides.yaml");
        // Where there can be overrides, the recipe is those, and lies over the example's flags.
        let example = include_str!("../../../../../examples/flags.yaml");
        rig.save_flags(if setup.has_overrides() {
            example
        } else {
            recipe
        });
        rig.start(1);
        let clients = Clients::streaming(processes, &rig);
        if setup.has_overrides() {
            rig.save_overrides(recipe);
        }
        let all = rig
            .direct_reader()
            .all_flags(&user(), AllFlagsOptions::new());
        let keys = all.iter().map(|(key, _)| key.to_owned());
        let reads = Reads::new(keys.collect(), contexts.clone());
        clients.compare(&rig, &reads, "a recipe");
        clients.poll_and_close(&rig, &reads, "a recipe");
    });
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("FLAGKEEL_SEEDS") else {
        return 0..QUICK_SEEDS;
    };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

/// The flag files that the manual shows or has its reader write, and the contexts that it tries.
fn manual() -> (Vec<String>, Vec<Value>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path());
    let pages = pages
        .chain([root.join("README.md")])
        .filter(|it| it.is_file());
    let manual: String = pages.map(|it| fs::read_to_string(it).unwrap()).collect();
    let between = |start, end| {
        let rests = manual.split(start).skip(1);
        rests.map(move |rest: &str| rest.split_once(end).unwrap())
    };
    let others = ["# broken.yaml", "# cases.yaml", "# .github/"];
    let is_flag_file = |text: &str| !others.iter().any(|it| text.starts_with(it));
    let shown = between("```yaml\n", "```").filter(|it| is_flag_file(it.0));
    let written = between("echo '", "'").filter(|it| it.1.starts_with(" > overrides."));
    let contexts = between("--context '", "'").map(|(text, _)| {
        let mut context: Value = text.parse().unwrap();
        // With no kind, the other SDKs look for attributes under `custom`.
        let members = context.as_object_mut().unwrap();
        members.entry("kind").or_insert("user".into());
        context
    });
    let recipes = shown.chain(written).map(|(text, _)| text.to_owned());
    (recipes.collect(), contexts.collect())
}

/// Runs the cases until one fails. Each lane keeps its processes from one case to the next.
fn run_all<T: std::fmt::Debug>(
    cases: impl Iterator<Item = T> + Send,
    run: impl Fn(&T, &mut [RealClient]) + Sync,
) {
    let (cases, failed) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || cases.lock().next().filter(|_| failed.lock().is_empty());
    let lane = || {
        let mut processes = None;
        while let Some(case) = next() {
            let spawn = || SDKS.map(|(language, _)| RealClient::spawn(language));
            let processes = processes.get_or_insert_with(spawn);
            if panic::catch_unwind(AssertUnwindSafe(|| run(&case, processes))).is_err() {
                eprintln!("That was the case {case:?}.");
                failed.lock().push(format!("{case:?}"));
            }
        }
    };
    thread::scope(|scope| (0..LANES).for_each(|_| drop(scope.spawn(lane))));
    let failed = failed.into_inner().join(", ");
    assert!(failed.is_empty(), "these seeds or recipes failed: {failed}");
}

/// Each of these flags, for each of these contexts.
struct Reads {
    keys: Vec<String>,
    contexts: Vec<Context>,
    command: Value,
}

impl Reads {
    fn new(keys: Vec<String>, contexts: Vec<Value>) -> Self {
        Self {
            command: json!({"keys": keys, "contexts": contexts, "default": DEFAULT}),
            contexts: serde_json::from_value(contexts.into()).unwrap(),
            keys,
        }
    }

    fn of(&self, client: &Client) -> Value {
        let read = |key: &str, context| client.variation(key, context, json!(DEFAULT));
        let row = |key: &String| Value::from_iter(self.contexts.iter().map(|it| read(key, it)));
        self.keys.iter().map(row).collect()
    }

    /// The positions of the first flag and context for which the values differ.
    fn first_difference(&self, ours: &Value, theirs: &Value) -> Option<(usize, usize)> {
        let columns = |row| (0..self.contexts.len()).map(move |column| (row, column));
        let mut cells = (0..self.keys.len()).flat_map(columns);
        cells.find(|&(row, column)| floats(&ours[row][column]) != floats(&theirs[row][column]))
    }
}

/// JavaScript cannot tell `1` from `1.0`.
fn floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(list) => list.iter().map(floats).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, it)| (name, floats(it)))
            .collect(),
        _ => value.clone(),
    }
}

/// The clients at a rig's address.
struct Clients<'a> {
    theirs: &'a mut [RealClient],
    ours: [(&'static str, Client); 2],
}

impl<'a> Clients<'a> {
    fn streaming(theirs: &'a mut [RealClient], rig: &Rig) -> Self {
        let ours = [
            ("flagkeel/fdv1", client_of(rig.url(), Fdv1Streaming::new())),
            ("flagkeel/fdv2", client_of(rig.url(), Streaming::new())),
        ];
        let mut clients = Self { theirs, ours };
        clients.connect(rig, "stream");
        clients
    }

    /// The other SDKs poll every 30 seconds at most, so only a first poll is compared.
    fn poll_and_close(mut self, rig: &Rig, reads: &Reads, story: &str) {
        self.close();
        self.connect(rig, "poll");
        self.compare(rig, reads, story);
        self.close();
    }

    fn connect(&mut self, rig: &Rig, transport: &str) {
        for (client, (_, protocol)) in self.theirs.iter_mut().zip(SDKS) {
            client.connect(&format!("{protocol}-{transport}"), rig.url(), false);
        }
        self.theirs.iter().for_each(RealClient::wait_for_flags);
    }

    fn close(&self) {
        for client in &*self.theirs {
            client.ask("close", ());
        }
    }

    /// Waits until each client gives the values of one that reads the files.
    fn compare(&self, rig: &Rig, reads: &Reads, story: &str) {
        let reader = rig.direct_reader();
        let expected = reads.of(&reader);
        let deadline = Instant::now() + PATIENCE;
        let wait = |name: &str, values: &dyn Fn() -> Value| {
            let mut pause = Duration::from_millis(20);
            loop {
                let values = values();
                let (row, column) = reads.first_difference(&expected, &values)?;
                if Instant::now() > deadline {
                    let (key, context) = (&reads.keys[row], &reads.contexts[column]);
                    return Some(format!(
                        "{name} gives {} and not {} for {key:?} and {}\n{}\n",
                        values[row][column],
                        expected[row][column],
                        json!(context),
                        reader.explain(key, context)
                    ));
                }
                thread::sleep(pause);
                pause = pause.mul_f32(1.2);
            }
        };
        let ours = self
            .ours
            .iter()
            .filter_map(|(name, it)| wait(name, &|| reads.of(it)));
        let theirs = self.theirs.iter().filter_map(|client| {
            let values = || client.ask("values", reads.command.clone());
            Some(wait(&client.name, &values)? + &client.log())
        });
        let faults: String = ours.chain(theirs).collect();
        assert!(faults.is_empty(), "{}after {story}:\n{faults}", rig.files());
    }
}
