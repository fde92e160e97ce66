//! Arithmetic that the compiler can vectorise.

/// Zero in place of a value that is on its way to being subnormal, and so to slowing all arithmetic.
#[inline]
pub fn flush(value: f32) -> f32 {
    if value.abs() < 1e-20 { 0.0 } else { value }
}

/// A continued fraction, which is within 0.0001 of tanh and the same on every machine.
#[inline]
pub fn tanh(x: f32) -> f32 {
    let x = x.clamp(-4.97, 4.97);
    let square = x * x;
    x * (135_135.0 + square * (17_325.0 + square * (378.0 + square)))
        / (135_135.0 + square * (62_370.0 + square * (3_150.0 + 28.0 * square)))
}

#[inline]
pub fn logistic(x: f32) -> f32 {
    0.5 + 0.5 * tanh(0.5 * x)
}

#[inline]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut lanes) =
        (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline]
pub fn add(to: &mut [f32], values: &[f32], times: f32) {
    to.iter_mut().zip(values).for_each(|(to, value)| *to += times * value);
}
