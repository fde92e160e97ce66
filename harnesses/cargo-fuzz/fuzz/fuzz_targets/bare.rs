#![no_main]
#[macro_use]
extern crate libfuzzer_sys;

fuzz_target!(|data| {
    if let [b'!', index, ..] = *data {
        let table = std::hint::black_box(vec![0_u8; 4]);
        // SAFETY: none. A sanitizer reports this read.
        unsafe { table.as_ptr().add(usize::from(index % 8)).read_volatile() };
    }
});
