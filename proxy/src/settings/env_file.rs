//! `.env` files, in the dialect that BoxLite's proxy reads.
//!
//! Rust's loaders follow the shell instead. They refuse `A=a, b`, and cut `pa$sword` short.

use std::collections::HashMap;

type Values = HashMap<String, String>;

/// The error gives a line number and never the line, which may hold a secret.
pub fn parse(text: &str) -> Result<Values, String> {
    let text = text.trim_start_matches('\u{feff}');
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut values = Values::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = split_line(rest).1;
        } else {
            let (name, value, after) = assignment(rest, &values).map_err(|fault| {
                let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
                format!("line {line}: {fault}")
            })?;
            values.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.trim_start();
    }
    Ok(values)
}

/// The name, the value, and the text after them.
fn assignment<'a>(
    text: &'a str,
    known: &Values,
) -> Result<(&'a str, String, &'a str), &'static str> {
    const MALFORMED: &str = "expected NAME=value";
    let separator = split_line(text).0.find(['=', ':']).ok_or(MALFORMED)?;
    let (["export", name] | [name]) = text[..separator].split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(MALFORMED);
    };
    if !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
        return Err(MALFORMED);
    }

    let raw = &text[separator + 1..];
    let mut chars = raw.trim_start_matches([' ', '\t']).chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        let (line, after) = split_line(raw);
        let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        let value = line[..comment.unwrap_or(line.len())].trim();
        return Ok((name, expand(value, known, false), after));
    };
    let (value, after) = split_quoted(chars.as_str(), quote).ok_or("a quote is never closed")?;
    let trailing = split_line(after).0.trim();
    if !trailing.is_empty() && !trailing.starts_with('#') {
        return Err("text follows the closing quote");
    }
    let value = match quote {
        '"' => expand(value, known, true),
        _ => value.to_owned(),
    };
    Ok((name, value, after))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// Splits at the first `quote` that no backslash escapes.
fn split_quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut chars = text.char_indices();
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((&text[..at], &text[at + 1..])),
            (_, '\\') => drop(chars.next()),
            _ => {}
        }
    }
}

/// Fills in `$NAME` and `${NAME}` from the lines above, or else from the environment. Only
/// upper-case names count.
fn expand(text: &str, known: &Values, has_escapes: bool) -> String {
    let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        let unbraced = rest.strip_prefix('{').unwrap_or(rest);
        if c == '\\' && (has_escapes || rest.starts_with('$')) {
            value.push(match chars.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                escaped => escaped.unwrap_or(c),
            });
        } else if c == '$' && unbraced.starts_with(is_name) {
            let after = unbraced.trim_start_matches(is_name);
            let name = &unbraced[..unbraced.len() - after.len()];
            value.extend(known.get(name).cloned().or_else(|| std::env::var(name).ok()));
            let closed = after.strip_prefix('}').filter(|_| rest.starts_with('{'));
            chars = closed.unwrap_or(after).chars();
        } else {
            value.push(c);
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rstest::rstest;

    use super::parse;

    #[rstest]
    #[case("A=a, b", "a, b")]
    #[case("export A = spaced  ", "spaced")]
    #[case("A: yaml", "yaml")]
    #[case("A=http://host:1/a?b=c#d # comment", "http://host:1/a?b=c#d")]
    #[case("A= # comment\nB=1", "")]
    #[case("A=\nB=1", "")]
    #[case(r"A=it's C:\dir", r"it's C:\dir")]
    #[case("A=pa$sword$", "pa$sword$")]
    #[case("B=b\nA=$B-${B}x\\$B${BOXGATE_NEVER_SET}", "b-bx$B")]
    #[case("B=b\nA=\"$B \\\"#\\\"\\n\\\\\" # comment", "b \"#\"\n\\")]
    #[case("B=b\nA='$B\\n\ntwo'", "$B\\n\ntwo")]
    #[case("\u{feff}# comment\r\n\r\nA=first\r\n\tA=last\r\n", "last")]
    fn a_value_is_read_as_people_write_it(#[case] text: &str, #[case] value: &str) {
        assert_eq!(parse(text).unwrap()["A"], value);
    }

    #[rstest]
    #[case("A=1\n\nsecret", "line 3: expected NAME=value")]
    #[case("two words=secret", "line 1: expected NAME=value")]
    #[case("=secret", "line 1: expected NAME=value")]
    #[case("# comment\nA=\"secret\nB=1", "line 2: a quote is never closed")]
    #[case("A='sec'ret", "line 1: text follows the closing quote")]
    fn a_fault_names_its_line(#[case] text: &str, #[case] fault: &str) {
        assert_eq!(parse(text).unwrap_err(), fault);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_survives_double_quotes(value in "[ -~\né]*") {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            prop_assert_eq!(&parse(&format!("A=\"{escaped}\"")).unwrap()["A"], &value);
        }

        #[test]
        fn any_text_gives_values_or_a_line_number(text in "[Aa=:#$\\\\{}'\" \n\ré]*") {
            prop_assert!(parse(&text).err().is_none_or(|fault| fault.starts_with("line ")));
        }
    }
}
