#![no_main]
include!("../../fuzz_targets/strsim.rs");
