//! A reference: the machine's fused multiply-add.

use oraclefuzz::{assume, check, diff, output, subject, target};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Single;

target!(|(a, b, c): (f32, f32, f32)| {
    let expected = a.mul_add(b, c);
    assume!(!expected.is_nan());
    let [a, b, c] = [a, b, c].map(|float| Single::from_bits(float.to_bits().into()));
    let result = subject(|| a.mul_add(b, c).value.to_bits());
    output!("result", result);
    check!("as in hardware", diff(result, expected.to_bits().into()));
});
