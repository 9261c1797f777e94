use boxgate_crds::live::{CookieKeys, ReplicaStatus};
use proptest::prelude::*;

use super::{MAX_RETIRING_KEYS, Ring, Source};
use crate::replica::{Report, Silence};
use crate::seed::Seed;

const OWN: &[u8] = b"0123456789abcdef0123456789abcdef";
const DAILY: Source = Source::Generated { every_sec: 86_400 };

fn ids(keys: &CookieKeys) -> Vec<String> {
    keys.keys.iter().map(|key| key.id.clone()).collect()
}

fn holding(keys: &CookieKeys, session_lifetime_sec: u32) -> Report {
    Report::of(Ok(ReplicaStatus {
        signing_key: keys.sign_with.clone(),
        keys: ids(keys),
        session_lifetime_sec: session_lifetime_sec.into(),
        ..ReplicaStatus::default()
    }))
}

fn frozen() -> Report {
    Report::of(Err(Silence::NoAnswer))
}

#[test]
fn a_key_is_published_then_signs_then_retires() {
    let mut ring = Ring::new(DAILY, 0, false, &Seed::fixed(0), 0);
    let first = ring.published();
    assert!(ring.follow(DAILY, 0, &Seed::fixed(1), 86_399).is_none());
    ring.follow(DAILY, 0, &Seed::fixed(1), 86_400).unwrap();
    let both = ring.published();
    assert_eq!((both.keys.len(), &both.sign_with), (2, &first.sign_with));

    for laggard in [holding(&first, 100), frozen()] {
        assert!(ring.blocked_by(&laggard, 86_500).unwrap().starts_with("Pod pod "));
        assert!(ring.advance(&[holding(&both, 100), laggard], 86_500).is_empty());
    }
    ring.advance(&[holding(&both, 100), holding(&both, 500)], 86_500);
    let promoted = ring.published();
    assert_eq!(promoted.sign_with, both.keys[1].id);

    // The wait runs from the moment the last replica stops, for the longest lifetime seen.
    ring.advance(&[holding(&both, 100)], 89_000);
    assert!(ring.blocked_by(&holding(&both, 100), 89_000).unwrap().contains("still signs"));
    ring.advance(&[frozen()], 89_500);
    for now in [90_000, 90_560] {
        assert!(ring.advance(&[holding(&promoted, 100)], now).is_empty());
        assert_eq!(ring.blocked_by(&frozen(), now), None);
    }
    assert!(ring.advance(&[frozen()], 90_561).is_empty());
    assert!(ring.blocked_by(&frozen(), 90_561).is_some());
    ring.advance(&[holding(&promoted, 100)], 90_561);
    assert_eq!(ids(&ring.published()), [promoted.sign_with]);
}

#[test]
fn a_new_epoch_shares_nothing_with_the_old_even_for_an_own_key() {
    let own = Source::Own(OWN);
    let mut ring = Ring::new(own, 0, false, &Seed::fixed(0), 0);
    let mut seen = ring.published().keys;
    assert_eq!(seen[0].secret.as_bytes(), OWN);
    for (step, (source, epoch)) in
        [(own, 1), (own, 0), (Source::Unavailable, 1)].into_iter().enumerate()
    {
        ring.follow(source, epoch, &Seed::fixed(step + 1), 0).unwrap();
        let [key] = &ring.published().keys[..] else { panic!("an old key is still accepted") };
        assert!(seen.iter().all(|old| old.id != key.id && old.secret != key.secret));
        seen.push(key.clone());
    }
    ring.follow(own, 1, &Seed::fixed(9), 0).unwrap();
    assert_ne!(ring.published().keys[1].secret.as_bytes(), OWN);
}

#[test]
fn a_weak_own_key_is_salted() {
    let ring = Ring::new(Source::Own(b"short"), 0, false, &Seed::fixed(0), 0);
    assert_eq!(ring.published().keys[0].secret.len(), 64);
}

#[test]
fn a_schedule_that_outruns_retirement_waits() {
    let source = Source::Generated { every_sec: 1 };
    let mut ring = Ring::new(source, 0, false, &Seed::fixed(0), 0);
    for now in 1..400_u16 {
        ring.follow(source, 0, &Seed::fixed(now.into()), now.into());
        ring.advance(&[holding(&ring.published(), 3600)], now.into());
    }
    assert_eq!(ring.published().keys.len(), MAX_RETIRING_KEYS + 1);
}

#[derive(Clone, Debug)]
enum Step {
    Reconcile,
    Wait(i64),
    /// A replica loads the next version of the Secret that it has not seen, or the latest.
    Reload(usize, bool),
    ToggleFreeze(usize),
    Replace(usize, u32),
    SwitchSource(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Reconcile),
        4 => (1..200_i64).prop_map(Step::Wait),
        10 => (0..3_usize, any::<bool>()).prop_map(|(replica, latest)| Step::Reload(replica, latest)),
        1 => (0..3_usize).prop_map(Step::ToggleFreeze),
        1 => (0..3_usize, 10..300_u32).prop_map(|(replica, lifetime)| Step::Replace(replica, lifetime)),
        1 => (0..4_usize).prop_map(Step::SwitchSource),
    ]
}

#[derive(Clone, Copy)]
struct Replica {
    version: usize,
    frozen: bool,
    lifetime: u32,
}

/// Three replicas, and a controller that remembers nothing but what it stored.
struct Fleet {
    stored: String,
    versions: Vec<CookieKeys>,
    replicas: [Replica; 3],
    source: Source<'static>,
    now: i64,
}

impl Fleet {
    fn take(&mut self, step: &Step) {
        let latest = self.versions.len() - 1;
        match *step {
            Step::Reconcile => self.reconcile(),
            Step::Wait(seconds) => self.now += seconds,
            Step::Reload(index, jump) => {
                let replica = &mut self.replicas[index];
                replica.version = if jump { latest } else { latest.min(replica.version + 1) };
            }
            Step::ToggleFreeze(index) => self.replicas[index].frozen ^= true,
            Step::Replace(index, lifetime) => {
                self.replicas[index] = Replica { version: latest, frozen: false, lifetime };
            }
            Step::SwitchSource(index) => {
                let sources = [
                    Source::Own(OWN),
                    Source::Own(b"other"),
                    Source::Unavailable,
                    Source::Generated { every_sec: 50 },
                ];
                self.source = sources[index];
            }
        }
    }

    fn reconcile(&mut self) {
        let reports = self.replicas.map(|replica| {
            if replica.frozen {
                frozen()
            } else {
                holding(&self.versions[replica.version], replica.lifetime)
            }
        });
        let mut ring: Ring = serde_json::from_str(&self.stored).unwrap();
        ring.follow(self.source, 0, &Seed::fixed(self.versions.len()), self.now);
        ring.advance(&reports, self.now);
        self.stored = serde_json::to_string(&ring).unwrap();
        self.versions.push(ring.published());
    }

    fn everyone_accepts(&self, id: &String) -> bool {
        self.replicas.iter().all(|replica| ids(&self.versions[replica.version]).contains(id))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        cases: 100,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cookie_meets_a_replica_that_lacks_its_key(steps in prop::collection::vec(step(), 0..200)) {
        let source = Source::Generated { every_sec: 50 };
        let ring = Ring::new(source, 0, false, &Seed::fixed(0), 0);
        let mut fleet = Fleet {
            stored: serde_json::to_string(&ring).unwrap(),
            versions: vec![ring.published()],
            replicas: [Replica { version: 0, frozen: false, lifetime: 10 }; 3],
            source,
            now: 0,
        };
        // Every replica issues a cookie after every step. Lowering the session lifetime may cut
        // earlier cookies short by the difference, and by no more.
        let mut cookies: Vec<(usize, String, i64)> = Vec::new();
        for step in &steps {
            if let Step::Replace(index, lifetime) = *step {
                let shortened = i64::from(fleet.replicas[index].lifetime.saturating_sub(lifetime));
                cookies.iter_mut().filter(|cookie| cookie.0 == index).for_each(|cookie| cookie.2 -= shortened);
            }
            fleet.take(step);
            cookies.retain(|(_, _, accepted_until)| *accepted_until >= fleet.now);
            cookies.extend(fleet.replicas.iter().enumerate().map(|(index, replica)| {
                let id = fleet.versions[replica.version].sign_with.clone();
                (index, id, fleet.now + i64::from(replica.lifetime) + 60)
            }));
            prop_assert!(cookies.iter().all(|(_, id, _)| fleet.everyone_accepts(id)));
        }

        // Left alone with healthy replicas, the ring settles on the one key that was asked for.
        fleet.source = Source::Own(OWN);
        for _ in 0..5 {
            (0..3).for_each(|index| fleet.take(&Step::Replace(index, 10)));
            fleet.take(&Step::Wait(3700));
            fleet.reconcile();
        }
        let secrets: Vec<_> = fleet.versions.last().unwrap().keys.iter().map(|key| key.secret.as_bytes()).collect();
        prop_assert_eq!(secrets, [OWN]);
    }
}
