use std::collections::HashSet;
use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::nonces::LIFETIME;

const T: i64 = 1_800_000_000;

fn journal(dir: &TempDir, boot: &str) -> Journal {
    Journal::new(dir.path().join("nonces"), boot.into(), 100)
}

/// Takes the quick way when it can, as the store does.
fn claim_as(journal: &mut Journal, signer: u64, nonce: u64, timestamp: i64, now: i64) -> Verdict {
    let claim = Claim { nonce, signer, timestamp };
    let quick = journal.claim_without_waiting(claim, now);
    quick.unwrap_or_else(|| journal.claim(claim, now).unwrap())
}

fn claim(journal: &mut Journal, nonce: u64, timestamp: i64, now: i64) -> Verdict {
    claim_as(journal, 1, nonce, timestamp, now)
}

#[test]
fn a_nonce_is_kept_over_600_seconds_and_its_file_then_goes() {
    let dir = TempDir::new().unwrap();
    let mut journal = journal(&dir, "a");
    journal.load(T).unwrap();
    let last = T + SPAN - 1;
    assert_eq!(claim(&mut journal, 1, last, last), Verdict::Claimed);
    let later = last + 659;
    assert_eq!(claim(&mut journal, 1, later, later), Verdict::Replayed);
    let later = later + SPAN;
    assert_eq!(claim(&mut journal, 1, later, later), Verdict::Claimed);
    assert!(!journal.segment_path(T).exists());
}

#[test]
fn a_torn_record_spoils_neither_earlier_nor_later_ones() {
    let dir = TempDir::new().unwrap();
    claim(&mut journal(&dir, "a"), 1, T, T);
    let path = journal(&dir, "a").segment_path(T);
    let mut file = File::options().append(true).open(path).unwrap();
    file.write_all(b"torn").unwrap();

    assert_eq!(claim(&mut journal(&dir, "a"), 2, T, T), Verdict::Claimed);
    for nonce in [1, 2] {
        let verdict = claim(&mut journal(&dir, "a"), nonce, T, T);
        assert_eq!(verdict, Verdict::Replayed);
    }
}

#[test]
fn a_reboot_refuses_only_what_may_have_been_served_before_it() {
    let dir = TempDir::new().unwrap();
    claim(&mut journal(&dir, "a"), 1, T, T);
    let (now, floor) = (T + 60, T + 360);
    let verdict = claim(&mut journal(&dir, "b"), 2, floor, now);
    assert_eq!(verdict, Verdict::BelowFloor(floor));
    let verdict = claim(&mut journal(&dir, "b"), 2, floor + 1, now + 50);
    assert_eq!(verdict, Verdict::Claimed);

    let now = T + 3600;
    let verdict = claim(&mut journal(&dir, "c"), 3, now - 300, now);
    assert_eq!(verdict, Verdict::Claimed);
}

#[rstest::rstest]
#[case::folder_deleted(|journal: &Journal| fs::remove_dir_all(&journal.folder))]
#[case::state_garbled(|journal: &Journal| fs::write(journal.folder.join("state"), "?"))]
fn damage_is_remembered_across_a_restart(#[case] damage: fn(&Journal) -> io::Result<()>) {
    let dir = TempDir::new().unwrap();
    let mut running = journal(&dir, "a");
    claim(&mut running, 1, T, T);
    damage(&running).unwrap();
    assert_eq!(claim(&mut running, 1, T, T), Verdict::Replayed);
    let verdict = claim(&mut journal(&dir, "a"), 2, T, T);
    assert_eq!(verdict, Verdict::BelowFloor(T + 300));
}

#[test]
fn each_signer_leaves_room_for_the_next() {
    let dir = TempDir::new().unwrap();
    let mut journal = journal(&dir, "a");
    let mut nonces = 0..;
    let mut fill = |signer, now| {
        let accepted =
            |&nonce: &u64| claim_as(&mut journal, signer, nonce, now, now) != Verdict::Full;
        nonces.by_ref().take_while(accepted).count()
    };
    assert_eq!([fill(1, T), fill(2, T), fill(3, T)], [50, 25, 13]);
    assert_eq!(fill(1, T + LIFETIME), 50);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    /// Two processes share the folder, either may restart, and the clock jumps both ways.
    #[test]
    fn no_request_is_ever_served_twice(
        steps in prop::collection::vec(
            (0..2_usize, prop::bool::weighted(0.2), -700..900_i64, -300..=300_i64),
            1..12,
        )
    ) {
        let dir = TempDir::new().unwrap();
        let mut processes = [journal(&dir, "a"), journal(&dir, "a")];
        let (mut now, mut served) = (T, HashSet::new());
        for ((which, restart, jump, skew), nonce) in steps.into_iter().zip(0..) {
            now += jump;
            if restart {
                processes[which] = journal(&dir, "a");
            }
            if claim(&mut processes[which], nonce, now + skew, now) == Verdict::Claimed {
                served.insert((nonce, now + skew));
            }
            for &(nonce, timestamp) in &served {
                let verdict = claim(&mut processes[1 - which], nonce, timestamp, now);
                prop_assert_ne!(verdict, Verdict::Claimed);
            }
        }
        prop_assert!(!served.is_empty());
    }
}
