//! Panics at several places, and one that is caught.

use std::hint::black_box;
use std::panic::catch_unwind;

use oraclefuzz::{check, subject, target};

/// Begins and catches a panic while another unwinds.
struct Noisy;

impl Drop for Noisy {
    fn drop(&mut self) {
        let _ = catch_unwind(|| panic!("caught in a drop"));
    }
}

fn run(choice: u8, number: u8) {
    match choice {
        1 => assert!(number < 100, "{number} is large"), // first assertion
        2 => assert!(number < 100, "{number} is large"), // second assertion
        3 => _ = black_box(Vec::<u64>::with_capacity(usize::MAX - usize::from(number))), // first in std
        4 => _ = black_box(Vec::<u32>::with_capacity(usize::MAX / 2 + usize::from(number))), // second in std
        5 => {
            let _noisy = Noisy;
            panic!("with a drop"); // under a drop
        }
        _ => _ = catch_unwind(|| panic!("caught")),
    }
}

target!(|(choice, number): (u8, u8)| {
    check!("before the panic", choice != 5);
    subject(|| run(choice, number));
});
