//! A reference: the division of whole nanoseconds.

use oraclefuzz::{check, diff, output, subject, target};
use time::Duration;

target!(|(seconds, nanoseconds, divisor): (i32, u32, i32)| {
    let duration = Duration::new(seconds.into(), (nanoseconds % 1_000_000_000) as i32);
    let quotient = subject(|| duration.checked_div(divisor)).map(Duration::whole_nanoseconds);
    output!("quotient", quotient);
    check!("as in i128", diff(quotient, duration.whole_nanoseconds().checked_div(divisor.into())));
});
