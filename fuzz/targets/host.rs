#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| boxgate::invariants::host(input));
