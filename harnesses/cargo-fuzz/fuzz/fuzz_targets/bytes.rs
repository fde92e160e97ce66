#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    // libFuzzer cannot start if the empty input fails.
    if data.is_empty() {
        return;
    }
    let sum = records::sum(data);
    assert!(sum < 1000, "a field is one digit"); // first assertion
    assert_ne!(sum, 17); // second assertion
});
