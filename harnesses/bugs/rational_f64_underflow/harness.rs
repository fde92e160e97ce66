//! A round trip: every finite float is a ratio.

use num_rational::BigRational;
use num_traits::ToPrimitive;
use oraclefuzz::{assume, check_eq, subject, target};

target!(|float: f64| {
    assume!(float.is_finite());
    check_eq!("converts back", subject(|| BigRational::from_float(float)?.to_f64()), Some(float));
});
