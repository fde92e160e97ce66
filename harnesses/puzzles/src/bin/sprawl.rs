//! Has hundreds of outcomes and sixteen findings, so that a campaign keeps writing files.

use oraclefuzz::{Judgement, Steering, Verdict, check, subject, target};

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
    subject(|| subjects::evaluate(program));
    check!("differ", Pair(a, b).keyed(a % 16));
});
