//! Counts the spans in an OTLP export. An exporter that falls behind drops spans, which would
//! make tracing look cheaper than it is.

/// Walks `resource_spans` (field 1), `scope_spans` (2) and `spans` (2) of the protobuf message.
pub fn count_spans(export: &[u8]) -> u64 {
    fields(export, 1)
        .flat_map(|resource| fields(resource, 2))
        .flat_map(|scope| fields(scope, 2))
        .count() as u64
}

/// The values of one field, in a message whose fields are all length-delimited.
fn fields(mut message: &[u8], number: usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (tag, length) = (varint(&mut message)?, varint(&mut message)?);
        Some((tag, message.split_off(..length)?))
    })
    .filter_map(move |(tag, value)| (tag >> 3 == number).then_some(value))
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..=last)?.iter().rev();
    Some(digits.fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}
