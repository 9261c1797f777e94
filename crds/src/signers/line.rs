//! One line: `principals [options] key-type base64 [comment]`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ssh_key::public::KeyData;
use ssh_key::{Certificate, PublicKey};

use super::options::Options;
use super::{pattern, strength};

const BLANKS: [char; 3] = [' ', '\t', '\r'];
const NO_KEY: &str = "expected identities, then options if any, then a public key";

/// What a line allows its key to do.
#[derive(Debug)]
pub(super) struct Line {
    principals: String,
    options: Options,
}

impl Line {
    pub(super) fn parse(text: &str, zone: &TimeZone) -> Result<(KeyData, Self), &'static str> {
        if text.contains('\0') {
            return Err("holds NUL bytes; save the file as UTF-8");
        }
        let (principals, rest) = split_principals(text)?;
        let (key, options) = if let Some(key) = read_key(rest) {
            (key, Options::default())
        } else {
            let (options, rest) = split_options(rest)?;
            let key = read_key(rest).ok_or(NO_KEY)?;
            (key, Options::parse(options, zone)?)
        };
        strength::check_key(&key)?;
        let line = Self { principals, options };
        Ok((key, line))
    }

    pub(super) fn is_authority(&self) -> bool {
        self.options.cert_authority
    }

    pub(super) fn covers(&self, identity: &str, namespace: &str, now: Timestamp) -> bool {
        pattern::list_matches(&self.principals, identity) && self.options.allow(namespace, now)
    }
}

/// The field ends at a blank, or at the end of its first quoted stretch.
fn split_principals(text: &str) -> Result<(String, &str), &'static str> {
    let end = text.find(|c| c == '"' || BLANKS.contains(&c));
    let (bare, rest) = text.split_at(end.ok_or(NO_KEY)?);
    let (quoted, rest) = match rest.strip_prefix('"') {
        Some(rest) => rest.split_once('"').ok_or("a quote is not closed")?,
        None => ("", rest),
    };
    Ok(([bare, quoted].concat(), rest.trim_start_matches(BLANKS)))
}

/// The field ends at the first blank outside quotes.
fn split_options(text: &str) -> Result<(&str, &str), &'static str> {
    let (mut quoted, mut escaped) = (false, false);
    text.split_once(|c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\';
        !quoted && matches!(c, ' ' | '\t')
    })
    .ok_or(NO_KEY)
}

fn read_key(text: &str) -> Option<KeyData> {
    // The library accepts exactly one space between the two words.
    let mut words = text.split(BLANKS).filter(|word| !word.is_empty());
    let (kind, blob) = (words.next()?, words.next()?);
    let text = format!("{kind} {blob}");
    if kind.ends_with("-cert-v01@openssh.com") {
        Certificate::from_openssh(&text).ok().map(KeyData::from)
    } else {
        PublicKey::from_openssh(&text).ok().map(KeyData::from)
    }
}
