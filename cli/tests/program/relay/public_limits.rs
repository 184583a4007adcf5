//! Public callers' own limits, which leave server-side SDKs all that they had.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use sdk_test_harness::mock::{Data, MockService};
use serde_json::{Value, json};

use super::caller::{Answer, gzip, read_to_end};
use super::public_caller::{flag, head_of, in_path, service, user};
use super::{CLIENT_ID, CREDENTIALS, PATIENCE, Relay, wait_until};

fn limited(mock: &MockService, limits: &str) -> Relay {
    Relay::of(mock, &format!("{CREDENTIALS}[limits]\n{limits}"))
}

/// Reads the head of the next answer, and returns its status.
#[track_caller]
fn status_on(socket: &TcpStream) -> u16 {
    let lines = BufReader::with_capacity(1, socket).lines();
    let head = Vec::from_iter(lines.map(Result::unwrap).take_while(|it| !it.is_empty()));
    head[0][9..12].parse().unwrap()
}

/// Opens streams until one is refused.
fn all_streams(relay: &Relay, context: &Value) -> Vec<TcpStream> {
    let request = format!(
        "GET /eval/{CLIENT_ID}/{} HTTP/1.1\r\n\r\n",
        in_path(context)
    );
    let sockets = std::iter::repeat_with(|| relay.raw(&request));
    sockets.take_while(|it| status_on(it) == 200).collect()
}

#[test]
fn streams_and_idle_connections_of_the_public_leave_servers_their_places() {
    let mock = service();
    let relay = limited(&mock, "connections = 40");
    let streams = all_streams(&relay, &user());
    assert_eq!(streams.len(), 18);
    assert_eq!(relay.ofrep_as(CLIENT_ID, "").status, 200);

    let beginnings = [
        "",
        "GET /sdk/ev",
        "REPORT /eval/page-id HTTP/1.1\r\ncontent-length: 9\r\n\r\n",
    ];
    let mut crowd = Vec::from_iter((0..150).map(|it| relay.raw(beginnings[it % 3])));
    let refusal = relay.ofrep_as(CLIENT_ID, "");
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
    assert!(refusal.headers.contains_key("access-control-allow-origin"));

    let servers = Vec::from_iter((0..19).map(|_| relay.stream("/all")));
    let batch = "POST /bulk HTTP/1.1\r\nauthorization: KEY\r\ncontent-length: 2\r\n\r\n[]";
    let mut kept_alive = relay.raw(batch);
    assert_eq!(status_on(&kept_alive), 202);
    // The last silent one is closed long before `idle_timeout`, and the server's connection is not.
    crowd.push(relay.raw(""));
    let began = Instant::now();
    assert_eq!(read_to_end(crowd.pop().unwrap()), "");
    assert!(began.elapsed().as_secs() < 60);
    let batch = batch.replace("KEY", crate::support::KEY);
    kept_alive.write_all(batch.as_bytes()).unwrap();
    assert_eq!(status_on(&kept_alive), 202);
    // A load balancer's connection gains the public nothing from an earlier SDK key.
    kept_alive
        .write_all(b"GET /ping/page-id HTTP/1.1\r\n\r\n")
        .unwrap();
    assert_eq!(status_on(&kept_alive), 503);

    for mut server in servers {
        assert_eq!(server.event()["event"], "put");
    }
    assert!(relay.has_metric("flagkeel_relay_refused_connections_total 0"));
    drop((crowd, streams));
    wait_until("a place", || relay.ofrep_as(CLIENT_ID, "").status == 200);
}

#[test]
fn a_context_that_takes_much_memory_counts_as_several_streams() {
    let mock = service();
    let relay = limited(&mock, "public_connections = 20");
    let context = json!({"kind": "user", "key": "u", "list": vec![json!({"a": 0}); 120]});
    assert_eq!(all_streams(&relay, &context).len(), 3);
    let relay = limited(&mock, "public_connections = 20");
    let meta = json!({"privateAttributes": ["/a".repeat(1800)]});
    let context = json!({"kind": "user", "key": "u", "_meta": meta});
    assert_eq!(all_streams(&relay, &context).len(), 3);
}

#[test]
fn heavy_contexts_need_room_that_light_ones_do_not() {
    let mock = service();
    let relay = limited(&mock, "public_held_event_bytes = 100_000");
    let heavy = json!({"kind": "user", "key": "u", "list": vec![json!({"a": 0}); 120]});
    let statuses = |context: &Value| {
        let requests = relay.evaluations(CLIENT_ID, context, "").into_iter();
        BTreeSet::from_iter(requests.map(|(request, _)| head_of(request).status))
    };
    assert_eq!(statuses(&heavy), [200].into());
    let head =
        "POST /events/bulk/page-id HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 90000";
    let mut arriving = relay.raw(&format!("{head}\r\n\r\n"));
    assert_eq!(status_on(&arriving), 100);
    assert_eq!(statuses(&heavy), [200].into());
    arriving.write_all(&vec![b' '; 89_999]).unwrap();
    wait_until("the body", || statuses(&heavy) == [503].into());
    assert_eq!(statuses(&user()), [200].into());
    assert_eq!(
        relay
            .post("/bulk", format!("[{}]", " ".repeat(90_000)))
            .status,
        202
    );
}

#[test]
fn a_large_context_is_refused_in_a_path_a_body_or_a_gzipped_body() {
    let mock = service();
    let relay = Relay::of(&mock, CREDENTIALS);
    let of_size = |size| json!({"kind": "user", "key": "u", "name": "n".repeat(size)});
    for (size, status) in [(16_000, 200), (17_000, 413)] {
        for (request, _) in relay.evaluations(CLIENT_ID, &of_size(size), "") {
            assert_eq!(head_of(request).status, status);
        }
        let request = relay.by_page("REPORT /sdk/evalx/page-id/context");
        let body = gzip(of_size(size).to_string().as_bytes());
        let request = request.header("content-encoding", "gzip").body(body);
        assert_eq!(Answer::to(request).status, status);
    }
}

#[test]
fn costly_evaluations_for_the_public_keep_no_server_waiting() {
    // Each of the context's tags is looked for in each of these.
    let values = Vec::from_iter((0..2000).map(|it| format!("value-{it}")));
    let clauses = json!([{"attribute": "tags", "op": "contains", "values": values}]);
    let mut costly = flag(1, true, true);
    costly["rules"] = json!([{"variation": 0, "clauses": clauses}]);
    let mock = MockService::with_data(Data::new().flag("costly", costly).value("limit", 1));
    let relay = limited(&mock, "public_threads = 1");
    let context = json!({"kind": "user", "key": "u", "tags": vec!["some-other-tag"; 900]});
    let poll = || Answer::to(relay.evaluations(CLIENT_ID, &context, "").remove(0).0).status;

    let [answered, refused] = [(); 2].map(|()| AtomicUsize::new(0));
    let (is_over, began) = (AtomicBool::new(false), Instant::now());
    let goes_on = || !is_over.load(Relaxed) && began.elapsed() < PATIENCE;
    let (mut public, mut rounds) = (0, 0);
    thread::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|| {
                while goes_on() {
                    match poll() {
                        200 => answered.fetch_add(1, Relaxed),
                        503 => refused.fetch_add(1, Relaxed),
                        other => panic!("{other}"),
                    };
                }
            });
        }
        wait_until("a refusal", || refused.load(Relaxed) > 0);
        let before = answered.load(Relaxed);
        while public < 10 && goes_on() {
            assert_eq!(
                relay.evaluate("limit", json!({"targetingKey": "u"})).status,
                200
            );
            assert_eq!(relay.get("/sdk/flags/limit").status, 200);
            assert_eq!(relay.post("/bulk", "[]").status, 202);
            (public, rounds) = (answered.load(Relaxed) - before, rounds + 1);
        }
        is_over.store(true, Relaxed);
    });
    // A server that waited its turn among the public would need many evaluations for one round.
    assert!(
        public >= 10 && rounds > public,
        "{rounds} rounds in {public} evaluations"
    );
}

#[test]
fn unread_answers_of_the_public_have_a_budget_of_their_own() {
    let large = flag("x".repeat(4 << 20), true, true);
    let mock = MockService::with_data(Data::new().flag("large", large));
    let relay = limited(
        &mock,
        "public_unread_bytes = 1_000_000\nhistory_bytes = 2_000_000",
    );
    let request = format!(
        "GET /sdk/evalx/{CLIENT_ID}/contexts/{} HTTP/1.1\r\n\r\n",
        in_path(&user())
    );
    let unread = relay.raw(&request);
    assert_eq!(status_on(&unread), 200);
    assert_eq!(relay.ofrep_as(crate::support::KEY, "").status, 200);
    assert_eq!(relay.status("droppedReaders"), 0);
    wait_until("room", || relay.ofrep_as(CLIENT_ID, "").status == 200);
    assert_eq!(relay.status("droppedReaders"), 1);
}
