//! What must hold of each parser on any input. Property tests and fuzz targets both call these.

use std::time::Duration;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};

use crate::clock::{Moment, Validity};
use crate::control_plane::wire::Tunnel;
use crate::preview::host::{self, Target};
use crate::preview::{cookies, query};
use crate::session::claims::{Holder, Session};
use crate::session::keyring::Keyring;

/// A host that is accepted means the same to a URL parser, and its box ID cannot alter a path.
pub fn host(text: &str) {
    if let Some(name) = host::name_of(text)
        && let Ok(url) = url::Url::parse(&format!("https://{text}/x"))
        && let Some(url::Host::Domain(domain)) = url.host()
        && !name.is_empty()
    {
        assert_eq!(url.path(), "/x");
        assert!(domain.strip_suffix('.').unwrap_or(domain).eq_ignore_ascii_case(name));
    }
    if let Ok(Some(target)) = Target::parse(text, false) {
        let path = format!("/preview/{}/access", target.box_id);
        let url = url::Url::parse(&format!("http://api{path}")).expect("a URL");
        assert_eq!(url.path(), path);
        assert_eq!(url.path_segments().map(Iterator::count), Some(3));
        assert_ne!(target.port, 0);
    }
    if let Ok(Some(target)) = Target::parse(text, true) {
        assert_eq!(Target::parse(text, false), Ok(Some(target)));
    }
}

/// The guest gets every pair but the tokens, as a form parser would tell them apart.
pub fn query(text: &str) {
    let decoded =
        |query: &str| -> Vec<_> { form_urlencoded::parse(query.as_bytes()).into_owned().collect() };
    let (tokens, others): (Vec<_>, Vec<_>) =
        decoded(text).into_iter().partition(|(name, _)| name == query::TOKEN_PARAMETER);
    let sent = format!("/path?{text}");
    let kept = query::without_token(&sent);
    assert_eq!(decoded(kept.split_once('?').map_or("", |(_, query)| query)), others);
    assert_eq!(kept == sent, tokens.is_empty());
    assert_eq!(query::tokens(text).count(), tokens.len());
    for (escaped, (_, expected)) in query::tokens(text).zip(tokens) {
        assert!(query::unescape(escaped).is_none_or(|token| token == expected));
    }
}

/// No reserved cookie crosses in either direction, and none is set for another host.
pub fn cookies(bytes: &[u8]) {
    let Ok(line) = HeaderValue::from_bytes(bytes) else {
        return;
    };
    let parts = |line: &HeaderValue| -> Vec<String> {
        let text = String::from_utf8_lossy(line.as_bytes()).to_ascii_lowercase();
        text.split(';').map(|part| part.trim_matches([' ', '\t']).to_owned()).collect()
    };
    let is_reserved = |pair: &str| {
        let pair = pair.trim_start_matches(['=', ' ', '\t']);
        let name = pair.split('=').next().unwrap_or_default().trim_matches([' ', '\t']);
        name.starts_with("__host-boxlite-")
            || name.starts_with("boxlite-box-auth-")
            || ["pkce_verifier", "boxlite-preview-page-accepted"].contains(&name)
    };

    let mut expected = parts(&line);
    expected.retain(|pair| !pair.is_empty() && !is_reserved(pair));
    let request = HeaderMap::from_iter([(COOKIE, line.clone())]);
    assert_eq!(cookies::for_guest(&request).as_ref().map(parts).unwrap_or_default(), expected);

    let passed = cookies::from_guest(&line, b"own.test").as_ref().map(parts);
    assert_eq!(passed.is_none(), is_reserved(&parts(&line)[0]));
    for attribute in passed.iter().flatten().skip(1) {
        let squeezed = attribute.replace([' ', '\t'], "");
        if attribute.starts_with("domain") && squeezed.starts_with("domain=") {
            assert!(["domain=own.test", "domain=.own.test"].contains(&squeezed.as_str()));
        }
    }
}

/// A session opens as it was signed, and nothing else does: not `bytes`, nor a cookie altered by them.
pub fn session(bytes: &[u8]) {
    let keyring = Keyring::default().succeeded_by([("k1", "secret")], "k1");
    let target =
        Target::parse("3000-AbCdEf123456.test", false).ok().flatten().expect("a preview host");
    let tunnel = Tunnel { id: "t".into(), generation: 1, is_public: false };
    let now = Moment(1_000_000);
    let open = |cookie: &[u8]| Session::open(cookie, false, &target, &keyring, now);

    let holder = Holder { user: Some(String::from_utf8_lossy(bytes).into()), is_framed: false };
    let signed = holder
        .sign(&target, &tunnel, &keyring, Validity::new(now, Duration::from_secs(1)))
        .expect("a key");
    assert_eq!(open(signed.as_bytes()).map(|session| session.user), Some(holder.user));
    assert_eq!(open(bytes), None);

    let mut altered = signed.clone().into_bytes();
    for edit in bytes.chunks_exact(2) {
        let at = usize::from(edit[0]) % altered.len();
        altered[at] = edit[1];
    }
    assert_eq!(open(&altered).is_some(), altered == signed.as_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    /// Text made of the pieces that a parser looks for, in any order.
    fn joined(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
        vec(select(pieces), 0..10).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn hosts(
            start in select(&["", "3000-", "3000-d-", "0-", "+1-", "65536-"]),
            rest in joined(&["416243644566313233343536", "AbCdEf123456", "2e2e2f", ".", "..", "-", "/", "%2f", "@", ":", "443", "[", "::1", "]", "é", "\\", "?", "test"]),
        ) {
            super::host(&format!("{start}{rest}"));
            super::host(&format!("{start}{rest}.test"));
        }

        #[test]
        fn queries(text in joined(&["boxlite-access-token", "%62oxlite%2daccess-token", "boxlite", "=", "&", "&", "%", "%41", "+", "?", ";", "é", "a"])) {
            super::query(&text);
        }

        #[test]
        fn cookie_lines(text in joined(&["__Host-boxlite-x", "__HOST-BOXLITE-", "boxlite-box-auth-1", "PKCE_verifier", "a", "=", ";", "; ", "\t", "é", "; Domain=", "; domain =", "own.test", ".", "test"])) {
            super::cookies(text.as_bytes());
        }

        #[test]
        fn sessions(bytes in vec(any::<u8>(), 0..6)) {
            super::session(&bytes);
        }
    }
}
