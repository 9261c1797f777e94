//! OpenSSH's pattern lists: comma-separated, with `*`, `?` and `!`.

/// Whether some pattern matches `text` and no negated one does.
pub(super) fn list_matches(list: &str, text: &str) -> bool {
    let mut matched = false;
    for pattern in list.split(',') {
        match pattern.strip_prefix('!') {
            Some(veto) if matches(veto.as_bytes(), text.as_bytes()) => return false,
            Some(_) => {}
            None => matched |= matches(pattern.as_bytes(), text.as_bytes()),
        }
    }
    matched
}

/// Only the latest `*` is ever retried, so the time is at worst the product of the lengths.
fn matches<'a>(mut pattern: &'a [u8], mut text: &'a [u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, text) = match (pattern, text, retry) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], _, _) => *retry.insert((rest, text)),
            ([wanted, rest @ ..], [byte, tail @ ..], _) if wanted == byte || *wanted == b'?' => {
                (rest, tail)
            }
            (_, _, Some((rest, [_, tail @ ..]))) => *retry.insert((rest, tail)),
            _ => return false,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|n| by_definition(rest, &text[n..])),
            ([p, rest @ ..], [t, tail @ ..]) => (p == t || *p == b'?') && by_definition(rest, tail),
            _ => pattern.is_empty() && text.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn matching_agrees_with_its_definition(pattern in "[ab*?]{0,6}", text in "[ab*]{0,7}") {
            let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
            prop_assert_eq!(super::matches(pattern, text), by_definition(pattern, text));
        }
    }
}
