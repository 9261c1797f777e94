//! Boxgate against `ssh-keygen -Y verify`.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::keyring::{Sample, ZONE, certified, generate, strings};
use super::*;

const ED25519: &str = "-t ed25519";
const ACCEPTED: (bool, bool) = (true, true);
const REFUSED: (bool, bool) = (false, false);
const REFUSED_BY_US_ALONE: (bool, bool) = (true, false);

async fn proxy_trusting(fleet: &Fleet, signers: &str) -> Proxy {
    fleet.write("signers", signers);
    fleet.proxy().env("TZ", ZONE).start().await
}

/// One line for `key`, usually sound and often odd.
fn line(key: &str) -> impl Strategy<Value = String> + use<> {
    let pattern = "(!?(pip|opm|p\\*|\\*p|\\?ip|\\*|Pip|p\\[i\\]p)|pip|\\*|)";
    let principals =
        format!("({pattern}(,{pattern}){{0,2}}|\"{pattern},pip\"|x,\"p\\*\"|\"x\",\"pip\"|x, pip)");
    let principals = prop::string::string_regex(&principals).unwrap();

    // Half an hour to either side of now, were the time read as UTC, as standard or as summer time.
    let minutes = select(vec![-99_999, -30, 30, 270, 330, 390, 99_999]);
    let format = select(vec!["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d", "%Y%m%d%H"]);
    let time = (minutes, format, "(||Z|z|UTC)").prop_map(|(minutes, format, suffix)| {
        let time = Timestamp::now() + SignedDuration::from_mins(minutes);
        format!("{}{suffix}", time.strftime(format))
    });
    let option = prop_oneof![
        4 => "(namespaces|NameSpaces)=\"(box-api|box-\\*|git,b\\?x-api|\\*,!box-api|git||a b,\\\\\",\\*)\"",
        4 => ("valid-(after|before)", time).prop_map(|(name, time)| format!("{name}=\"{time}\"")),
        1 => "(cert-authority|no-touch-required|namespaces=box-api|valid-after=\"20200231\"|)",
    ];
    let options = prop::collection::vec(option, 0..3).prop_map(|options| options.join(","));
    let (start, blank) = ("(|||||| |\t|#)", "( | | |\t|  \t)");
    let end = "(||| comment| namespaces=\"git\"|\r|\r\n|#glued)";
    let key = key.to_owned();
    (start, principals, blank, options, end).prop_map(move |(start, names, blank, options, end)| {
        let key = key.replace(' ', &blank);
        format!("{start}{names}{blank}{options}{blank}{key}{end}\n")
    })
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn generated_signers_files_get_the_same_verdicts() {
    let (fleet, mut runner) = (Fleet::new(), TestRunner::deterministic());
    let mut keys = Vec::new();
    for name in 0..25 {
        let key = generate(&fleet, &format!("key{name}"), ED25519).await;
        let sample = Sample::signed_with(&fleet, &format!("key{name}")).await;
        keys.push((key, sample));
    }
    let mut counts = [0, 0];
    for _ in 0..16 {
        let mut generate = |(key, _): &(String, _)| {
            let lines = prop::collection::vec(line(key), 1..3).new_tree(&mut runner);
            lines.unwrap().current().concat()
        };
        let lines: Vec<_> = keys.iter().map(&mut generate).collect();
        let proxy = proxy_trusting(&fleet, &lines.concat()).await;
        for ((_, sample), lines) in keys.iter().zip(lines) {
            let (openssh, ours) = sample.verdicts(&fleet, &proxy, "pip").await;
            assert_eq!(ours, openssh, "{lines:?}");
            counts[usize::from(ours)] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 50), "{counts:?}");
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn every_kind_of_key_verifies() {
    let fleet = Fleet::new();
    let mut keys = Vec::from([false, true].map(Sample::from_security_key));
    let kinds = ["ed25519", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521", "rsa -b 2048"];
    for (index, kind) in kinds.into_iter().enumerate() {
        let key = generate(&fleet, &format!("key{index}"), &format!("-t {kind}")).await;
        for hash in ["sha256", "sha512"] {
            let options = format!("key{index} -O hashalg={hash}");
            keys.push((key.clone(), Sample::signed_with(&fleet, &options).await));
        }
    }
    let lines: Vec<_> = keys.iter().map(|(key, _)| format!("pip {key}")).collect();
    let proxy = proxy_trusting(&fleet, &lines.join("\n")).await;
    for (key, mut sample) in keys {
        assert_eq!(sample.verdicts(&fleet, &proxy, "pip").await, ACCEPTED, "{key}");
        assert_eq!(sample.verdicts(&fleet, &proxy, "opm").await, REFUSED, "{key}");
        let mut blob = sample.blob();
        *blob.last_mut().unwrap() ^= 1;
        sample.set_blob(&blob);
        assert_eq!(sample.verdicts(&fleet, &proxy, "pip").await, REFUSED, "{key}");
    }
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn certificates_get_the_same_verdicts() {
    let fleet = Fleet::new();
    let user = generate(&fleet, "user", ED25519).await;
    let ca = generate(&fleet, "ca", "-t ecdsa").await;
    let plain = generate(&fleet, "plain", ED25519).await;
    generate(&fleet, "unknown", ED25519).await;
    let expired = certified(&fleet, "user", "unknown", "-n x -V -2h:-1h").await;
    let pasted = output_of(&fleet, "cat user-cert.pub").await;
    let lines = format!("p*,!pop cert-authority {ca}\npip {plain}\nbare {user}\npasted {pasted}");
    let proxy = proxy_trusting(&fleet, &lines).await;

    assert_eq!(expired.verdicts(&fleet, &proxy, "pasted").await, ACCEPTED);
    let by_ca = Sample::signed_with(&fleet, "ca").await;
    assert_eq!(by_ca.verdicts(&fleet, &proxy, "pip").await, REFUSED);
    for (ca, options, identity, expected) in [
        ("ca", "-n pip", "pip", ACCEPTED),
        ("ca", "-n opm,pip -V -1h:+1h", "pip", ACCEPTED),
        ("ca", "-n opm,pip", "opm", REFUSED),
        ("ca", "-n pop", "pop", REFUSED),
        ("ca", "-n bare", "bare", REFUSED),
        ("ca", "-n pup", "pip", REFUSED),
        ("ca", "-n 'p*'", "pip", REFUSED),
        ("ca", "", "pip", REFUSED),
        ("ca", "-n pip -h", "pip", REFUSED),
        ("ca", "-n pip -V -2h:-1h", "pip", REFUSED),
        ("ca", "-n pip -V +1h:+2h", "pip", REFUSED),
        ("plain", "-n pip", "pip", REFUSED),
        ("unknown", "-n pip", "pip", REFUSED),
    ] {
        let sample = certified(&fleet, "user", ca, options).await;
        let verdicts = sample.verdicts(&fleet, &proxy, identity).await;
        assert_eq!(verdicts, expected, "{ca} {options}");
    }

    // A certificate that names the right authority, but that it did not sign.
    let mut forged = certified(&fleet, "user", "ca", "-n pup").await;
    let mut blob = forged.blob();
    let name = memchr::memmem::find(&blob, &strings(&[b"pup"])).unwrap();
    blob[name + 5] = b'i';
    forged.set_blob(&blob);
    assert_eq!(forged.verdicts(&fleet, &proxy, "pip").await, REFUSED);
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn weak_keys_and_restricted_certificates_are_refused() {
    let fleet = Fleet::new();
    generate(&fleet, "user", ED25519).await;
    let ca = generate(&fleet, "ca", "-t rsa -b 2048").await;
    let weak = generate(&fleet, "weak", "-t rsa -b 2047").await;
    let lines = format!("pip cert-authority {ca}\npip cert-authority {weak}\npip {weak}");
    let proxy = proxy_trusting(&fleet, &lines).await;

    let sound = certified(&fleet, "user", "ca", "-n pip").await;
    assert_eq!(sound.verdicts(&fleet, &proxy, "pip").await, ACCEPTED);
    let bare = Sample::signed_with(&fleet, "weak").await;
    assert_eq!(bare.verdicts(&fleet, &proxy, "pip").await, REFUSED_BY_US_ALONE);
    // OpenSSH's verdict on these depends on its version.
    for (key, ca, options) in [
        ("weak", "ca", ""),
        ("user", "weak", ""),
        ("user", "ca", "-t ssh-rsa"),
        ("user", "ca", "-O force-command=true"),
        ("user", "ca", "-O source-address=127.0.0.1/32"),
    ] {
        let sample = certified(&fleet, key, ca, &format!("-n pip {options}")).await;
        sample.request(&proxy, "pip").await.refused(401);
    }
    proxy.wait_for_output("line 3: an RSA key").await;
}

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn odd_armor_gets_the_same_verdicts() {
    let fleet = Fleet::new();
    let key = generate(&fleet, "key", ED25519).await;
    let proxy = proxy_trusting(&fleet, &format!("pip {key}")).await;
    let sample = Sample::signed_with(&fleet, "key").await;
    let (armor, blob) = (sample.armor.clone(), sample.blob());
    let mut odd = sample.clone();
    for (text, expected) in [
        (armor.trim_end().to_owned(), ACCEPTED),
        (format!("{armor}\ntext\n{armor}"), ACCEPTED),
        (armor.replace('\n', "\n\n"), ACCEPTED),
        (format!("\n{armor}"), REFUSED),
        (armor.replacen('\n', "", 1), REFUSED),
        (armor.replace("END", "FIN"), REFUSED),
    ] {
        odd.armor = text;
        assert_eq!(odd.verdicts(&fleet, &proxy, "pip").await, expected, "{}", odd.armor);
    }
    let reserved = memchr::memmem::find(&blob, b"box-api").unwrap() + 7;
    let (before, after) = (&blob[..reserved], &blob[reserved + 4..]);
    for (blob, expected) in [
        ([before, &strings(&[b"x"]), after].concat(), ACCEPTED),
        ([&blob[..9], &[0], &blob[10..]].concat(), ACCEPTED),
        ([&blob[..9], &[2], &blob[10..]].concat(), REFUSED),
        ([&blob[..], &[0]].concat(), REFUSED),
        (blob[..blob.len() - 1].into(), REFUSED),
    ] {
        odd.set_blob(&blob);
        assert_eq!(odd.verdicts(&fleet, &proxy, "pip").await, expected, "{}", odd.armor);
    }
}
