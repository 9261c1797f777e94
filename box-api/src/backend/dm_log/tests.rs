use std::fs;
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::backend::version::Version;

/// The entries, and how many steps it took to find them.
fn look_up(log: &mut DmLog, path: &Path, agent: Option<&str>, limit: usize) -> (Value, usize) {
    let file = File::open(path).unwrap();
    let stamp = Version::of(&file.metadata().unwrap()).stamp;
    let step = |count| Some((log.step(&file, stamp, agent, limit).unwrap()?, count));
    let (answer, steps) = (1..10_000).find_map(step).unwrap();
    let answer: Value = serde_json::from_slice(&answer).unwrap();
    assert_eq!(answer["entries"], answer["dms"]);
    (answer["entries"].clone(), steps)
}

fn by_reading_it_all(path: &Path, agent: Option<&str>, limit: usize) -> Value {
    let text = fs::read_to_string(path).unwrap();
    let entries = text.lines().filter_map(|l| serde_json::from_str(l).ok());
    let wanted = |e: &Value| e.is_object() && agent.is_none_or(|a| e["agent"] == a || e["to"] == a);
    let entries: Vec<Value> = entries.filter(wanted).collect();
    entries[entries.len().saturating_sub(limit)..].into()
}

fn append(path: &Path, text: &str) {
    let file = File::options().append(true).create(true).open(path);
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn the_log_is_searched_only_once_and_only_as_far_as_needed() {
    let dir = TempDir::new().unwrap();
    let (path, mut log) = (dir.path().join("log"), DmLog::default());
    append(&path, "{\"agent\":\"old\"}\n");
    append(&path, &"{\"agent\":\"busy\"}\n".repeat(1000));

    assert_eq!(look_up(&mut log, &path, Some("busy"), 5).1, 1);
    let (entries, steps) = look_up(&mut log, &path, Some("old"), 5);
    assert_eq!(entries, json!([{"agent": "old"}]));
    assert!(steps > 30);

    append(&path, "{\"to\":\"old\"}\n");
    assert_eq!(look_up(&mut log, &path, Some("none"), 5), (json!([]), 1));
    let both = json!([{"agent": "old"}, {"to": "old"}]);
    assert_eq!(look_up(&mut log, &path, Some("old"), 5), (both, 1));
}

#[test]
fn an_overlong_line_hides_no_other() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("log");
    let long = json!({"text": "x".repeat(3000)});
    append(&path, &format!("{{\"n\":1}}\n{long}\n{{\"n\":2}}\n{long}"));
    let (entries, _) = look_up(&mut DmLog::default(), &path, None, 5);
    assert_eq!(entries, json!([{"n": 1}, {"n": 2}]));
}

#[test]
fn an_edit_that_passes_for_an_append_leaks_nothing() {
    let dir = TempDir::new().unwrap();
    let (path, mut log) = (dir.path().join("log"), DmLog::default());
    let filler = "{\"to\":\"z\"}\n".repeat(1000);
    append(&path, &format!("{{\"to\":\"a\"}}\n{filler}"));
    look_up(&mut log, &path, Some("a"), 5);
    fs::write(&path, format!("{{\"to\":\"b\"}}\n{filler}\n")).unwrap();
    assert_eq!(look_up(&mut log, &path, Some("a"), 5).0, json!([]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    /// Each write may end in mid-line, and may append to, overwrite or replace the file.
    #[test]
    fn answers_agree_with_reading_the_whole_file(
        steps in prop::collection::vec(
            (
                0..8_u8,
                prop::collection::vec(("[abc]", "[a-z]", "(\n|\n|\n|\r\n|\n\n|\n\\[\\]\n|\njunk\n)"), 0..150),
                0..4_usize,
                prop::option::of("[a-e]"),
                1..=100_usize,
            ),
            1..8,
        )
    ) {
        let dir = TempDir::new().unwrap();
        let (path, mut log) = (dir.path().join("log"), DmLog::default());
        let (mut ids, mut unwritten) = (0.., String::new());
        for (how, lines, held_back, agent, limit) in steps {
            let mut text = unwritten;
            for ((from, to, end), id) in lines.into_iter().zip(&mut ids) {
                text += &(json!({"id": id, "agent": from, "to": to}).to_string() + &end);
            }
            unwritten = text.split_off(text.len().saturating_sub(held_back));
            match how {
                0 => fs::write(&path, text).unwrap(),
                1 => {
                    fs::write(dir.path().join("new"), text).unwrap();
                    fs::rename(dir.path().join("new"), &path).unwrap();
                }
                _ => append(&path, &text),
            }
            let agent = agent.as_deref();
            let (entries, _) = look_up(&mut log, &path, agent, limit);
            prop_assert_eq!(entries, by_reading_it_all(&path, agent, limit));
        }
    }
}
