#![no_main]
include!("../../fuzz_targets/regex_syntax.rs");
