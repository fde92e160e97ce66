#![no_main]
include!("../../fuzz_targets/semver.rs");
