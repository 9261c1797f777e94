#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| boxgate_box_api::check_canonical(input));
