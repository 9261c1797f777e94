//! The access token in a query string. Every other byte of the query is left as it is.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

pub const TOKEN_PARAMETER: &str = "boxlite-access-token";

fn token_of(pair: &str) -> Option<&str> {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    percent_decode_str(name).eq(TOKEN_PARAMETER.bytes()).then_some(value)
}

/// The value of each token parameter, still escaped.
pub fn tokens(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').filter_map(token_of)
}

/// `None` if an escape is broken.
pub fn unescape(value: &str) -> Option<String> {
    let is_escape = |rest: &str| {
        rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let is_valid = value.split('%').skip(1).all(is_escape);
    is_valid.then(|| percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
}

pub fn has_token(url: &str) -> bool {
    let before_fragment = url.split('#').next().unwrap_or_default();
    before_fragment.split_once('?').is_some_and(|(_, query)| tokens(query).next().is_some())
}

pub fn without_token(path_and_query: &str) -> Cow<'_, str> {
    match path_and_query.split_once('?') {
        Some((path, query)) if tokens(query).next().is_some() => {
            let kept: Vec<_> = query.split('&').filter(|pair| token_of(pair).is_none()).collect();
            if kept.is_empty() { path.into() } else { format!("{path}?{}", kept.join("&")).into() }
        }
        _ => path_and_query.into(),
    }
}
