//! `flagkeel diff` with a relay as one side.

use super::Relay;
use crate::support::{Folder, Run};

/// It has what the relay rewords for other SDKs.
const FLAGS: &str = r"
flagValues: {max-items: 25}
segments:
  beta:
    includedContexts: [{contextKind: user, values: [u-1]}]
    rules: [{weight: 30000, clauses: []}]
flags:
  new-cart:
    on: true
    description: The new cart
    variations: [false, true]
    offVariation: 0
    contextTargets: [{contextKind: user, variation: 1, values: [u-2]}]
    rules:
      - {variation: 1, clauses: [{attribute: email, op: matches, values: ['(?i)^\w+@example']}]}
      - {variation: 1, clauses: [{op: segmentMatch, values: [beta]}]}
    fallthrough:
      rollout: {variations: [{variation: 1, weight: 5000}, {variation: 0, weight: 95000}]}
";

#[test]
fn a_file_is_the_same_as_the_relay_that_serves_it_until_it_is_edited() {
    let folder = Folder::new();
    folder.save("flags.yaml", FLAGS);
    let relay = Relay::spawn(&mut folder.command("relay --flags flags.yaml")).ready();
    let url = relay.url.clone();
    assert_eq!(
        folder.run(&format!("diff {url} flags.yaml")).ok(),
        "No change\n"
    );
    folder
        .run(&format!("pull --url {url} --out pulled.json"))
        .ok();
    assert_eq!(
        folder.run("diff flags.yaml pulled.json").ok(),
        "No change\n"
    );

    folder.save("next.yaml", FLAGS.replace("30000", "45000"));
    let run = folder.run(&format!("diff {url} next.yaml"));
    run.assert(1, "15% go from out to in");

    let mut with_no_key = folder.command(&format!("diff next.yaml {url}"));
    Run::of(with_no_key.env_remove("FLAGKEEL_SDK_KEY")).assert(2, "FLAGKEEL_SDK_KEY");
    let mut with_wrong_key = folder.command(&format!("diff next.yaml {url}"));
    Run::of(with_wrong_key.env("FLAGKEEL_SDK_KEY", "sdk-other")).assert(2, "NEW: ");
}
