//! An invariant: a quotient and a remainder below the divisor make up the dividend.

use oraclefuzz::{assume, check, check_eq, output, subject, target};
use ruint::aliases::U256;

target!(|(dividend, divisor): (&[u8], &[u8])| {
    // This release panics on longer slices.
    assume!(dividend.len().max(divisor.len()) <= U256::BYTES);
    if let [Some(dividend), Some(divisor)] = [dividend, divisor].map(U256::try_from_le_slice) {
        assume!(divisor != U256::ZERO);
        let (quotient, remainder) = subject(|| dividend.div_rem(divisor));
        output!("quotient", quotient);
        output!("remainder", remainder);
        check!("leaves less than the divisor", remainder < divisor);
        check_eq!("multiplies back", quotient * divisor + remainder, dividend);
    }
});
