//! What Python and Node make of saves, and of overrides that begin and end.

use std::collections::BTreeSet;

use super::process::RealClient;
use super::rig::{Rig, Setup};
use super::{STREAMS, assert_all, start, wait_for_all};
use crate::relay::wait_until;

/// `limit` is a prerequisite of `needs-limit`, and `for-beta` has a rule about the segment `beta`.
fn flags(limit: i64, beta: &str) -> String {
    format!(
        "x-flag: &flag
  {{on: true, variations: [1, 2], offVariation: 0, fallthrough: {{variation: 0}}}}
flagValues: {{apart: 1}}
flags:
  limit: {{<<: *flag, variations: [{limit}, 0]}}
  needs-limit: {{<<: *flag, prerequisites: [{{key: limit, variation: 0}}]}}
  for-beta:
    <<: *flag
    rules: [{{variation: 1, clauses: [{{op: segmentMatch, values: [beta]}}]}}]
segments:
  beta: {{included: [{beta}]}}
"
    )
}

fn serving(setup: Setup) -> Rig {
    let mut rig = Rig::new(setup, "flags.yaml", "overrides.yaml");
    rig.save_flags(&flags(1, "u-1"));
    rig.start(1);
    rig
}

/// A client, and how many of its listener's calls have been checked.
struct Listener<'a>(&'a RealClient, usize);

/// Waits until each listener has been called for these flags, and checks that it was for no other.
#[track_caller]
fn assert_heard(listeners: &mut [Listener<'_>], event: &str, keys: &[&str]) {
    let wanted = BTreeSet::from_iter(keys.iter().map(|&key| key.to_owned()));
    for Listener(client, checked) in listeners {
        let (what, mut calls) = (format!("{} to hear of {event}", client.name), Vec::new());
        wait_until(&what, || {
            calls = serde_json::from_value::<Vec<String>>(client.ask("changes", ())).unwrap();
            wanted.iter().all(|key| calls[*checked..].contains(key))
        });
        let heard = BTreeSet::from_iter(calls[*checked..].iter().cloned());
        *checked = calls.len();
        assert_eq!(heard, wanted, "{what}");
    }
}

#[test]
#[ignore = "run .ci/real-clients"]
fn listeners_hear_of_a_changed_flag_and_its_dependents_alone() {
    for setup in Setup::ALL {
        let mut rig = serving(setup);
        let clients = start(&STREAMS, rig.url());
        let listeners = &mut Vec::from_iter(clients.iter().map(|client| Listener(client, 0)));
        let heard = |listeners: &mut [_], event: &str, keys: &[&str]| {
            assert_heard(listeners, &format!("{event} in {setup:?}"), keys);
        };
        rig.save_flags(&flags(2, "u-1"));
        heard(listeners, "a saved flag", &["limit", "needs-limit"]);
        rig.save_flags(&flags(2, "u-17"));
        heard(listeners, "a saved segment", &["for-beta"]);
        if !setup.has_overrides() {
            continue;
        }
        rig.save_overrides("flagValues: {limit: 3}");
        heard(listeners, "an override", &["limit", "needs-limit"]);
        rig.save_overrides("{flagValues: {limit: 3}, segments: {beta: {}}}");
        heard(listeners, "a segment's override", &["for-beta"]);
        if setup == Setup::OverridesOverService {
            // The service's items come back with lower versions, which most listeners ignore.
            rig.delete_overrides();
            wait_for_all(&clients, "limit", 2);
            wait_for_all(&clients, "for-beta", 2);
            continue;
        }
        rig.save_overrides("segments: {beta: {}}");
        heard(listeners, "an override's end", &["limit", "needs-limit"]);
        rig.delete_overrides();
        heard(listeners, "a segment's override's end", &["for-beta"]);
        assert_all(&clients, "limit", 2);
        assert_all(&clients, "for-beta", 2);
    }
}

/// Node reconnects with the basis of its first request, which is the current one again here.
#[test]
#[ignore = "run .ci/real-clients"]
fn an_override_ends_when_the_relay_restarts_without_it() {
    for setup in [Setup::OverridesOverService, Setup::OverridesOverFile] {
        let mut rig = serving(setup);
        let clients = start(&STREAMS, rig.url());
        rig.save_overrides("flagValues: {limit: 3}");
        wait_for_all(&clients, "limit", 3);
        rig.disconnect();
        rig.delete_overrides();
        rig.restart();
        wait_for_all(&clients, "limit", 1);
    }
}
