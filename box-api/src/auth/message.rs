//! The text that a caller signs.

use ring::digest::{SHA256, digest};

/// The part of a request that its signature covers.
#[derive(Clone, Copy)]
pub(crate) enum Message<'a> {
    /// A `GET` under `/api/box`, with the path and query exactly as they are sent.
    Rest { path: &'a str, query: &'a str },
    /// `POST /exec`.
    Exec { body: &'a [u8] },
}

impl Message<'_> {
    pub fn namespace(self) -> &'static str {
        match self {
            Self::Rest { .. } => "box-api",
            Self::Exec { .. } => "exec-constrained",
        }
    }

    pub fn canonical(self, timestamp: &str, nonce: &str) -> String {
        let (method, path, content) = match self {
            Self::Rest { path, query } => ("GET", path, sorted(query)),
            Self::Exec { body } => ("POST", "/exec", hex::encode(digest(&SHA256, body))),
        };
        [method, path, &content, timestamp, nonce].join("\n")
    }
}

/// Nothing is decoded, and pairs with the same key keep their order.
fn sorted(query: &str) -> String {
    let mut pairs: Vec<&str> = query.split('&').collect();
    pairs.sort_by_key(|pair| pair.split('=').next());
    pairs.join("&")
}

/// If the signed text lost or changed a pair, one signature would cover two different requests.
#[cfg(any(test, fuzzing))]
pub fn check_canonical(query: &str) {
    let text = Message::Rest { path: "/p", query }.canonical("17", "ab");
    let signed = text.strip_prefix("GET\n/p\n").and_then(|rest| rest.strip_suffix("\n17\nab"));
    let signed = signed.expect("the other lines do not depend on the query");
    let [mut sent, mut kept] = [query, signed].map(|query| query.split('&').collect::<Vec<_>>());
    assert!(kept.is_sorted_by_key(|pair| pair.split('=').next()));
    sent.sort_unstable();
    kept.sort_unstable();
    assert_eq!(kept, sent);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", "")]
    #[case("limit=5&agent=opm", "agent=opm&limit=5")]
    #[case("a=2&a-b=0&a=1", "a=2&a=1&a-b=0")]
    #[case("b=%2f+&%61=x&a", "%61=x&a&b=%2f+")]
    fn the_query_is_sorted_by_raw_key(#[case] query: &str, #[case] expected: &str) {
        let text = Message::Rest { path: "/p", query }.canonical("17", "ab");
        assert_eq!(text, format!("GET\n/p\n{expected}\n17\nab"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn sorting_keeps_every_pair(query in "[ab=&%é]{0,20}") {
            check_canonical(&query);
        }
    }
}
