//! The uses of a pure subject that tempt the optimiser to take it out of the window.

use oraclefuzz::{check, subject, target};
use subjects::{collatz_steps, scramble};

target!(|(usage, number): (u8, u8)| match usage {
    b'u' => _ = subject(|| collatz_steps(number)),
    b'l' => {
        let steps = subject(|| collatz_steps(number));
        if std::hint::black_box(number) > 100 {
            check!("used later", steps > 0);
        }
    }
    b't' => {
        let (first, second) =
            (subject(|| collatz_steps(number)), subject(|| collatz_steps(number)));
        check!("computed twice", first == second);
    }
    b'c' => _ = subject(|| collatz_steps(27)),
    b's' => _ = subject(|| scramble(number)),
    _ => {}
});
