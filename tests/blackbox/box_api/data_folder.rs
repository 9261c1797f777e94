//! `BOX_API_DATA_DIR`.

use std::fs::{self, File};
use std::io::Write;

use super::fixture::*;

const DM_LOG: &str = "/api/box/dm/log";

#[tokio::test]
async fn the_log_is_filtered_and_then_its_last_entries_are_taken() {
    let fleet = Fleet::new();
    let pips = (0..150).map(|n| dm((n, "opm", "pip")));
    // Enough to put them several steps back from the end.
    let others = dm((999, "opm", &"x".repeat(500))).repeat(5000);
    fleet.write("dm-log.jsonl", pips.collect::<String>() + &others);
    let proxy = fleet.proxy().start().await;
    for (query, first) in [("", 130), ("?limit=1", 149), ("?limit=100", 50)] {
        let reply = pip().get(&proxy, &format!("{DM_LOG}{query}")).await;
        assert_eq!(reply.rows("entries"), (first..150).collect::<Vec<_>>());
        assert_eq!(reply.json()["dms"], reply.json()["entries"]);
    }
    let reply = boss().get(&proxy, "/api/box/dm/log?agent=nobody").await;
    assert_eq!(reply.text(), r#"{"ok":true,"entries":[],"dms":[]}"#);
}

#[tokio::test]
async fn the_next_lookup_sees_an_append_a_truncation_or_a_rotation() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let entries = async || pip().get(&proxy, DM_LOG).await.rows("entries");
    assert_eq!(entries().await, [1, 2]);

    let path = fleet.path("dm-log.jsonl");
    let mut log = File::options().append(true).open(&path).unwrap();
    let line = dm((4, "pip", "pip"));
    log.write_all(&line.as_bytes()[..9]).unwrap();
    assert_eq!(entries().await, [1, 2]);
    log.write_all(&line.as_bytes()[9..]).unwrap();
    assert_eq!(entries().await, [1, 2, 4]);

    log.set_len(0).unwrap();
    assert!(entries().await.is_empty());
    fleet.write("next", dm((5, "pip", "opm")));
    fs::rename(fleet.path("next"), &path).unwrap();
    assert_eq!(entries().await, [5]);
}

#[tokio::test]
async fn a_rewritten_document_is_never_answered_from_the_cache() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for n in 3..8 {
        let document = format!(r#"{{"nodes":[{{"node":"pip","n":{n}}}]}}"#);
        fleet.write("unread.json", document);
        for _ in 0..n {
            assert_eq!(pip().get(&proxy, UNREAD).await.rows("nodes"), [n]);
        }
    }
}

#[tokio::test]
async fn files_work_as_people_save_them() {
    let fleet = Fleet::new();
    for name in ["unread.json", "dm-log.jsonl"] {
        let text = fs::read_to_string(fleet.path(name)).unwrap();
        fleet.write(name, format!("\u{feff}{text}\n").replace('\n', "\r\n\r\n"));
    }
    let path = fleet.path("dm-log.jsonl");
    let mut log = File::options().append(true).open(path).unwrap();
    log.write_all(b"torn {\n").unwrap();
    let unterminated = br#"{"n":4,"agent":646,"to":"pip"}"#;
    log.write_all(unterminated).unwrap();
    let proxy = fleet.proxy().start().await;
    assert_eq!(pip().get(&proxy, UNREAD).await.rows("nodes"), [1]);
    assert_eq!(boss().get(&proxy, UNREAD).await.rows("nodes"), [1, 2]);
    assert_eq!(pip().get(&proxy, DM_LOG).await.rows("entries"), [1, 2, 4]);
    let reply = boss().get(&proxy, "/api/box/dm/log?agent=646").await;
    assert_eq!(reply.rows("entries"), [2, 3, 4]);
}

#[tokio::test]
async fn a_missing_or_broken_file_fails_its_own_route_and_is_named_in_the_log() {
    let fleet = Fleet::new();
    fs::remove_file(fleet.path("threads.json")).unwrap();
    fleet.write("unread.json", "{\n\"nodes\": [");
    let proxy = fleet.proxy().start().await;
    for (route, status) in ROUTES.into_iter().zip([200, 502, 502, 200]) {
        pip().get(&proxy, route).await.assert_status(status);
    }
    proxy.wait_for_output("threads.json: No such file").await;
    let cause = "unread.json: not the expected JSON, at line 2";
    proxy.wait_for_output(cause).await;
}
