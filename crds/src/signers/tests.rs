use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use ssh_key::PublicKey;
use ssh_key::public::Ed25519PublicKey;

use super::*;

/// 2026-07-01 12:00:00 UTC, in European summer time.
const NOW: Timestamp = Timestamp::constant(1_782_907_200, 0);

fn key() -> KeyData {
    Ed25519PublicKey([7; 32]).into()
}

/// `KEY` stands for the test key. The local zone is Central European.
fn parse(file: &str) -> AllowedSigners {
    let file = file.replace("KEY", &PublicKey::from(key()).to_openssh().unwrap());
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    AllowedSigners::parse_in_zone(file.as_bytes(), &zone)
}

#[rstest]
#[case("pip KEY", true)]
#[case("\u{feff}pip\t KEY a comment\r\n\r\n  # note\r\n", true)]
#[case("muse,,p?p KEY", true)]
#[case("\"muse,p*\" KEY", true)]
#[case("muse,\"pip\" KEY", true)]
#[case("Pip KEY", false)]
#[case("operator-pip KEY", false)]
#[case("*,!pip KEY", false)]
#[case("!muse KEY", false)]
#[case("*,!pip KEY\npip KEY", true)]
#[case("pip cert-authority KEY", false)]
#[case("pip ,,NameSpaces=\"a b,\\\",box-*\" KEY", true)]
#[case("pip namespaces=\"*,!box-api\" KEY", false)]
#[case("pip namespaces=\"\" KEY", false)]
#[case("pip KEY namespaces=\"git\"", true)]
#[case("pip valid-after=\"20260701120000Z\" KEY", true)]
#[case("pip valid-after=\"20260701120001Z\" KEY", false)]
#[case("pip valid-before=\"202607011200utc\" KEY", true)]
#[case("pip valid-before=\"20260701Z\" KEY", false)]
#[case("pip valid-before=\"20260701130000\" KEY", true)]
#[case("pip valid-before=\"20260701125959\" KEY", false)]
#[case("pip valid-after=\"20260231\",valid-before=\"99991231\" KEY", true)]
fn a_sound_line_admits_as_openssh_does(#[case] file: &str, #[case] admitted: bool) {
    let signers = parse(file);
    assert_eq!(signers.void_lines(), []);
    assert_eq!(signers.admits("pip", "box-api", &key(), NOW), admitted);
}

#[rstest]
#[case("KEY", "expected identities")]
#[case("pip KEY#glued", "expected identities")]
#[case("\"pip KEY", "quote")]
#[case("muse, pip KEY", "an option is not")]
#[case("pip no-touch-required KEY", "an option is not")]
#[case("pip namespaces=box-api KEY", "double quotes")]
#[case("pip namespaces=\"a\",namespaces=\"b\" KEY", "repeated")]
#[case("pip cert-authority, KEY", "comma")]
#[case("pip valid-after=\"20261301\" KEY", "a time")]
#[case("pip valid-after=\"19700101Z\" KEY", "a time")]
#[case("pip valid-before=\"19690101Z\" KEY", "a time")]
#[case("pip valid-after=\"20260101\",valid-before=\"20260101\" KEY", "later")]
#[case("p\0i\0p\0 \0", "UTF-8")]
fn a_void_line_is_reported_and_blocks_no_other(#[case] line: &str, #[case] reason: &str) {
    let signers = parse(&format!("# keys\n{line}\nopm KEY"));
    let [void] = signers.void_lines() else { panic!("{:?}", signers.void_lines()) };
    assert_eq!(void.number, 2);
    assert!(void.reason.contains(reason), "{void}");
    assert!(!signers.admits("pip", "box-api", &key(), NOW));
    assert!(signers.admits("opm", "box-api", &key(), NOW));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_line_panics_or_spoils_the_next(
        line in r#"(KEY|pip|[ \t\r,"\\*!=é]|namespaces=|valid-after="[0-9é]{7,14}Z?"|\PC){0,10}"#
    ) {
        let signers = parse(&format!("{line}\nopm KEY"));
        prop_assert!(signers.admits("opm", "box-api", &key(), NOW));
    }
}
