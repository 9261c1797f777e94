//! A line's options: `cert-authority`, `namespaces`, `valid-after` and `valid-before`.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use super::pattern;

const UNKNOWN: &str = "an option is not cert-authority, namespaces, valid-after or valid-before";
const BAD_TIME: &str = "a time is not YYYYMMDD[HHMM[SS]][Z] after 1970";

#[derive(Debug, Default)]
pub(super) struct Options {
    pub(super) cert_authority: bool,
    namespaces: Option<String>,
    /// Both bounds are inclusive, in Unix seconds.
    valid_after: Option<i64>,
    valid_before: Option<i64>,
}

impl Options {
    pub(super) fn parse(mut text: &str, zone: &TimeZone) -> Result<Self, &'static str> {
        let mut options = Self::default();
        let time = |text: &mut &str| parse_time(&take_quoted(text)?, zone).ok_or(BAD_TIME);
        loop {
            text = text.trim_start_matches(',');
            if take_name(&mut text, "cert-authority") {
                options.cert_authority = true;
            } else if take_name(&mut text, "namespaces=") {
                set_once(&mut options.namespaces, take_quoted(&mut text)?)?;
            } else if take_name(&mut text, "valid-after=") {
                set_once(&mut options.valid_after, time(&mut text)?)?;
            } else if take_name(&mut text, "valid-before=") {
                set_once(&mut options.valid_before, time(&mut text)?)?;
            } else if text.is_empty() {
                return Err("the options end in a comma");
            } else {
                return Err(UNKNOWN);
            }
            match text.chars().next() {
                None => break,
                Some(',') => {}
                Some(_) => return Err(UNKNOWN),
            }
        }
        match (options.valid_after, options.valid_before) {
            (Some(after), Some(before)) if before <= after => {
                Err("valid-before is not later than valid-after")
            }
            _ => Ok(options),
        }
    }

    pub(super) fn allow(&self, namespace: &str, now: Timestamp) -> bool {
        let (namespaces, now) = (self.namespaces.as_deref(), now.as_second());
        namespaces.is_none_or(|list| pattern::list_matches(list, namespace))
            && self.valid_after.is_none_or(|start| start <= now)
            && self.valid_before.is_none_or(|end| now <= end)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Result<(), &'static str> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err("an option is repeated"),
    }
}

fn take_name(text: &mut &str, name: &str) -> bool {
    match text.split_at_checked(name.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(name) => {
            *text = rest;
            true
        }
        _ => false,
    }
}

fn take_quoted(text: &mut &str) -> Result<String, &'static str> {
    let mut escaped = false;
    let is_closing = |c| !std::mem::replace(&mut escaped, c == '\\') && c == '"';
    let (value, rest) = text
        .strip_prefix('"')
        .and_then(|opened| opened.split_once(is_closing))
        .ok_or("an option's value is not in double quotes")?;
    *text = rest;
    Ok(value.replace("\\\"", "\""))
}

fn parse_time(text: &str, local: &TimeZone) -> Option<i64> {
    let text = text.to_ascii_uppercase();
    let utc = text.strip_suffix('Z').or_else(|| text.strip_suffix("UTC"));
    let digits = utc.unwrap_or(&text);
    if !matches!(digits.len(), 8 | 12 | 14) || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let field = |at: usize| digits.get(at..at + 2).unwrap_or("0").parse::<i8>().ok();
    let (year, day, second) = (digits[..4].parse().ok()?, field(6)?, field(12)?);
    if !(1..=31).contains(&day) || second > 61 {
        return None;
    }
    // As in C, February 31 and leap seconds run over into what follows.
    let civil = DateTime::new(year, field(4)?, 1, field(8)?, field(10)?, 0, 0)
        .ok()?
        .saturating_add(Span::new().days(day - 1).seconds(second));
    let as_if_utc = civil.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    let offset = match utc {
        Some(_) => Offset::UTC,
        None => standard_offset(local, civil),
    };
    Some(as_if_utc.as_secs() - i64::from(offset.seconds())).filter(|&seconds| seconds > 0)
}

/// OpenSSH reads local times as if there were no summer time.
fn standard_offset(zone: &TimeZone, civil: DateTime) -> Offset {
    let at = zone.to_timestamp(civil).unwrap_or(Timestamp::MAX);
    let current = zone.to_offset_info(at);
    let standard = zone.preceding(at).find(|change| change.dst().is_std());
    match standard {
        Some(change) if current.dst().is_dst() => change.offset(),
        _ => current.offset(),
    }
}
