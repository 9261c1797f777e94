//! What the proxy does for people in browsers.

mod cors;
mod frames;
mod identity_provider;
mod pages;
mod sign_in;
mod tab;
mod warning;

use crate::support::*;

/// Checks that this is one of the proxy's own pages.
#[track_caller]
fn assert_page(reply: &Reply, status: u16) -> &str {
    reply.assert_status(status);
    assert_eq!(reply.header("content-type"), Some("text/html; charset=utf-8"));
    assert!(reply.header("cache-control").unwrap().contains("no-store"));
    assert_eq!(reply.header("referrer-policy"), Some("no-referrer"));
    let page = reply.text();
    for outside in ["<script", "src=", "url(", "@import", Answer::INTERNAL_TEXT] {
        assert!(!page.contains(outside), "{outside} in {page}");
    }
    page
}

/// The first value of a query parameter.
#[track_caller]
fn parameter(url: &str, name: &str) -> String {
    let url = url::Url::parse(url).unwrap();
    let found = url.query_pairs().find(|(found, _)| found == name);
    found.expect(name).1.into_owned()
}

/// The unescaped text of the attribute whose opening quote ends `prefix`.
fn attribute(page: &str, prefix: &str) -> Option<String> {
    let (value, _) = page.split_once(prefix)?.1.split_once('"')?;
    Some(value.replace("&#38;", "&"))
}
