use proptest::prelude::*;
use rstest::rstest;

use super::{BoxApi, LiveSettings};

const FILE: &str = "\
revision: 7
apiKey: |
  key
cookieKeys:
  signWith: 02
  keys: [{id: 1, secret: \" one\\n\"}, {id: 02, secret: 1e3}]
oidc: {issuer: https://id.example.com/, clientId: '', audience: no}
boxApi:
  allowedSigners: |
    first
    second
";

#[rstest]
#[case::clean(FILE.to_owned())]
#[case::bom(format!("\u{feff}{FILE}"))]
#[case::crlf(FILE.replace('\n', "\r\n"))]
#[case::padded(format!("\n# note\n---\n{FILE}\n\n"))]
fn a_file_reads_the_same_however_it_was_saved(#[case] text: String) {
    let settings = LiveSettings::parse(&text).unwrap();
    assert_eq!(
        serde_json::to_value(settings).unwrap(),
        serde_json::json!({
            "revision": "7",
            "apiKey": "key",
            "cookieKeys": {
                "signWith": "02",
                "keys": [{"id": "1", "secret": "one"}, {"id": "02", "secret": "1e3"}],
            },
            "oidc": {"issuer": "https://id.example.com/", "audience": "no"},
            "boxApi": {"allowedSigners": "first\nsecond\n"},
        })
    );
}

#[rstest]
#[case("", "empty")]
#[case("\u{feff}\r\n# MARK\n", "empty")]
#[case("other: MARK", "none of the known")]
#[case("MARK", "line 1")]
#[case("revision: 1\napiKey: [MARK]", "line 2")]
#[case("revision: 1\napiKey: \"MARK", "line 2")]
#[case("apiKey: MARK\napiKey: MARK", "repeated")]
#[case("apiKey: \"MARK\\nMARK\"", "apiKey")]
#[case("cookieKeys: {keys: [{id: a, secret: MARK}]}", "signWith is missing")]
#[case("cookieKeys: {signWith: MARK, keys: [{id: a, secret: MARK}]}", "signWith")]
#[case("cookieKeys: {signWith: a, keys: [{id: a, secret: ' '}]}", "keys[0].secret")]
#[case("cookieKeys: {signWith: '', keys: [{id: '', secret: MARK}]}", "keys[0].id")]
#[case(
    "cookieKeys: {signWith: a, keys: [{id: a, secret: MARK}, {id: a, secret: b}]}",
    "keys[1].id"
)]
#[case("oidc: {issuer: MARK}", "oidc.issuer")]
#[case("oidc: {publicIssuer: 'https://id.example.com/?MARK'}", "oidc.publicIssuer")]
#[case("boxApi: {ops: [{name: dm.log, verb: MARK}]}", "boxApi.ops")]
fn a_fault_is_located_and_never_quoted(#[case] text: &str, #[case] expected: &str) {
    let error = LiveSettings::parse(text).err().unwrap();
    assert!(error.contains(expected) && !error.contains("MARK"), "{error}");
}

#[rstest]
#[case("boxApi: {allowedSigners: ''}", Some(""))]
#[case("boxApi:\n  allowedSigners:\n", Some(""))]
#[case("boxApi: {fleetReaders: []}", None)]
fn emptied_signers_differ_from_absent_ones(#[case] text: &str, #[case] expected: Option<&str>) {
    let box_api = LiveSettings::parse(text).unwrap().box_api.unwrap();
    assert_eq!(box_api.allowed_signers.as_deref(), expected);
}

#[test]
fn unknown_fields_load_and_are_named() {
    let settings = LiveSettings::parse("apiKey: a\nlater: [1]\noidc: {clientSecret:MARK}").unwrap();
    assert_eq!(settings.unknown_fields, ["later", "oidc.clientSecret"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_being_written(
        signers in "(?s)(.{0,8}|[ \t\r\n#:|>'\"\u{feff}\u{85}\u{2028}-]{1,4}|a{90} b){0,6}",
        api_key in "[!-~]([ -~]{0,6}[!-~])?",
    ) {
        let settings = LiveSettings {
            api_key: Some(api_key),
            box_api: Some(BoxApi { allowed_signers: Some(signers), ..BoxApi::default() }),
            ..LiveSettings::default()
        };
        prop_assert!(LiveSettings::parse(&settings.to_yaml()) == Ok(settings));
    }
}
