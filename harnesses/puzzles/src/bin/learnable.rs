//! One build with a quick oracle, a slow one or none, as the variable `ORACLE` says.

use std::sync::LazyLock;

use oraclefuzz::{check_eq, output, slow, subject, target};

static ORACLE: LazyLock<String> = LazyLock::new(|| std::env::var("ORACLE").unwrap_or_default());

target!(|(a, b): (u16, u16)| {
    let mean = subject(|| subjects::mean(a, b));
    output!("mean", mean);
    let judge = || check_eq!("is the mean", mean, (u32::from(a) + u32::from(b)) / 2);
    match ORACLE.as_str() {
        "none" => {}
        "slow" => slow(judge),
        _ => judge(),
    }
});
