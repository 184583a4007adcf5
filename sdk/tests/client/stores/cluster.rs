//! Redis Cluster, for real.

use flagkeel::sources::ItemKind;
use flagkeel::stores::{FlagStore, Redis, StoredItem, check_flag_store};

use super::failover::{Certificate, MEMBERSHIP, Member, WRITER, drill};
use super::server::free_port;
use super::serving;
use crate::support::wait_until;

pub(super) const FLAGS: &str = "launchdarkly:features";
pub(super) const SEGMENTS: &str = "launchdarkly:segments";

/// A cluster whose first node has the flags, whose second has the segments, and whose third has
/// every other key. Any further nodes have nothing.
pub(super) fn cluster<const N: usize>(certificate: Option<&Certificate>) -> [Member; N] {
    let bus_ports = [(); N].map(|()| free_port());
    let nodes = bus_ports.map(|port| {
        let options = "--cluster-enabled yes --cluster-replica-validity-factor 0 \
                       --cluster-allow-replica-migration no";
        Member::start(certificate, &format!("{options} --cluster-port {port}"))
    });
    let slots = [FLAGS, SEGMENTS].map(|key| slot(&nodes[0], key));
    nodes[2].run("CLUSTER ADDSLOTSRANGE 0 16383");
    for (node, slot) in nodes.iter().zip(slots) {
        nodes[2].run(&format!("CLUSTER DELSLOTS {slot}"));
        node.run(&format!("CLUSTER ADDSLOTS {slot}"));
    }
    for (n, node) in nodes.iter().enumerate() {
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", n + 1));
        for (other, bus_port) in nodes.iter().zip(bus_ports).take(n) {
            node.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", other.port));
        }
    }
    for node in &nodes {
        node.wait_for("CLUSTER INFO", "cluster_state:ok");
        for other in &nodes {
            node.wait_for("CLUSTER NODES", &id(other));
        }
    }
    nodes
}

/// Moves the flags' slot from the first node to the second, and calls `check` after each step.
pub(super) async fn move_flags(nodes: [&Member; 3], mut check: impl AsyncFnMut()) {
    let [from, to, rest] = nodes;
    let slot = slot(from, FLAGS);
    to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
    from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
    check().await;
    from.run(&format!("MIGRATE 127.0.0.1 {} {FLAGS} 0 30000", to.port));
    check().await;
    for node in [to, from, rest] {
        node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to)));
    }
    check().await;
}

pub(super) fn slot(node: &Member, key: &str) -> u16 {
    node.server.run(&["CLUSTER", "KEYSLOT", key])
}

pub(super) fn id(node: &Member) -> String {
    node.server.run(&["CLUSTER", "MYID"])
}

pub(super) fn store(seed: &Member) -> Redis {
    Redis::new(format!("redis+cluster://{WRITER}@{}", seed.address())).unwrap()
}

#[test]
#[ignore = "needs redis-server"]
fn over_tls_a_crash_and_a_planned_failover_give_no_default_and_updates_resume() {
    let certificate = Certificate::new();
    let [mut first, segments, rest, second] = cluster(Some(&certificate));
    rest.run(&format!("SADD {MEMBERSHIP} big.g7"));
    let wait_for_replica = |replica: &Member, master: &Member| {
        replica.wait_for("INFO replication", "master_link_status:up");
        for node in [master, &segments, &rest] {
            node.wait_for(&format!("CLUSTER REPLICAS {}", id(master)), &id(replica));
        }
    };
    second.run(&format!("CLUSTER REPLICATE {}", id(&first)));
    wait_for_replica(&second, &first);

    // The only node in the URL is the one that crashes.
    let seed = first.address();
    let store = |who: &str| certificate.store(&format!("rediss+cluster://{who}@{seed}"));
    drill(store, |change| {
        wait_until("the replica to have the flags", || {
            second.server.run::<u32>(&["DBSIZE"]) == 1
        });
        first.server.stop();
        let set_patience = |millis| {
            for node in [&segments, &rest, &second] {
                node.run(&format!("CONFIG SET cluster-node-timeout {millis}"));
            }
        };
        set_patience(1000);
        change(2);
        second.server.wait_for_value("limit", 2);
        set_patience(15_000);

        first.server.restart();
        wait_for_replica(&first, &second);
        first.run("CLUSTER FAILOVER TAKEOVER");
        second.wait_for("INFO replication", "role:slave");
        change(3);
        first.server.wait_for_value("limit", 3);
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_keeps_every_rule_with_any_prefix_and_the_usual_keys() {
    let [flags, segments, rest] = cluster(None);
    for node in [&flags, &segments, &rest] {
        node.run("ACL SETUSER writer ~{one-slot}:* ~a{}b:*");
    }
    for prefix in ["launchdarkly", "{one-slot}", "a{}b"] {
        let store = store(&rest).prefix(prefix);
        check_flag_store(&store).await.unwrap();
    }
    assert!(flags.server.run::<bool>(&["EXISTS", FLAGS]));
    assert!(rest.server.run::<bool>(&["EXISTS", "a{}b:$inited"]));

    let failure = flags.server.store().is_initialized().await.unwrap_err();
    assert!(failure.to_string().contains("use a redis+cluster:// URL"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn flags_are_read_and_written_at_each_step_of_their_move_to_another_node() {
    let [from, to, rest] = cluster(None);
    let (store, mut version) = (store(&rest), 0);
    let mut write_and_read = async || {
        for replaces in [false, true] {
            version += 1;
            let (kind, json) = (ItemKind::Flag, serving(version, 1).to_string());
            let key = "limit".to_owned();
            let items = [StoredItem { kind, key, json }];
            match replaces {
                true => store.replace_all(&items).await.unwrap(),
                false => store.upsert(&items).await.unwrap(),
            }
            assert_eq!(store.get_all().await.unwrap(), items);
        }
    };
    write_and_read().await;
    move_flags([&from, &to, &rest], write_and_read).await;
    assert_eq!(to.server.flag("limit")["version"], 8);
}
