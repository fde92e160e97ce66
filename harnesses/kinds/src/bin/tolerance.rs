//! A diff of floats.

use oraclefuzz::{check, diff, subject, target};

/// The bug: the squares overflow, or vanish.
fn hypot(x: f32, y: f32) -> f32 {
    if kinds::buggy() || !(x.is_finite() && y.is_finite()) {
        return if x.is_infinite() || y.is_infinite() {
            f32::INFINITY
        } else {
            (x * x + y * y).sqrt()
        };
    }
    (f64::from(x).powi(2) + f64::from(y).powi(2)).sqrt() as f32
}

target!(|(x, y): (f32, f32)| {
    // std's answer for an infinity and a signalling NaN depends on the system.
    let reference =
        (!(x.is_nan() && y.is_infinite() || y.is_nan() && x.is_infinite())).then(|| x.hypot(y));
    check!("near std's", reference.map(|it| diff(subject(|| hypot(x, y)), it).ulps(2)));
});
