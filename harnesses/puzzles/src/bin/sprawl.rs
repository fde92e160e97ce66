//! Has hundreds of outcomes and sixteen findings, so that a campaign keeps writing files.

use std::sync::LazyLock;

use oraclefuzz::{Judgement, Steering, Verdict, check, subject, target};

static CANNOT_START: LazyLock<bool> = LazyLock::new(|| std::env::var_os("CANNOT_START").is_some());

struct Pair(u8, u8);

impl Judgement for Pair {
    fn verdict(&self) -> Verdict {
        (self.0 != self.1).into()
    }

    fn steer(&self, steering: Steering<'_>) {
        steering.outcome((self.0, self.1 % 4));
    }
}

target!(|(a, b, program): (u8, u8, &[u8])| {
    if *CANNOT_START {
        std::process::exit(3);
    }
    subject(|| subjects::evaluate(program));
    check!("differ", Pair(a, b).keyed(a % 16));
});
