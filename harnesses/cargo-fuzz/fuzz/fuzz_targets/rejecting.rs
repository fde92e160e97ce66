#![no_main]

use libfuzzer_sys::{fuzz_target, Corpus};

fuzz_target!(|text: &str| -> Corpus {
    match text.parse::<u8>() {
        Ok(number) => {
            records::sum(number.to_string().as_bytes());
            Corpus::Keep
        }
        Err(_) => Corpus::Reject,
    }
});
