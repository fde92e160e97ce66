#![no_main]
include!("../../fuzz_targets/serde_json.rs");
