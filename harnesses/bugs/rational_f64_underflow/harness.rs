//! A round trip: every finite float is a ratio.

use num_rational::BigRational;
use num_traits::ToPrimitive;
use oraclefuzz::{assume, check_eq, output, subject, target};

target!(|float: f64| {
    assume!(float.is_finite());
    let back = subject(|| BigRational::from_float(float)?.to_f64());
    output!("back", back);
    check_eq!("converts back", back, Some(float));
});
