#![no_main]

use boxgate_crds::signers::AllowedSigners;

const GOOD: &[u8] =
    b"\nagent ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHSFUQh0F6/RIA6I1i/RI5nsYjka+w16p9REZma0g/zy\n";

// Whatever comes before it, a good line still counts, and is not among the void ones.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let signers = AllowedSigners::parse(&[input, GOOD].concat());
    let lines_before = input.split(|byte| *byte == b'\n').count();
    assert!(!signers.is_empty());
    assert!(signers.void_lines().iter().all(|line| line.number <= lines_before));
});
