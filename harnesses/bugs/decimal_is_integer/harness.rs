//! A reference: the remainder in `i128`.

use oraclefuzz::{check, diff, output, subject, target};
use rust_decimal::Decimal;

target!(|(mantissa, scale): (i64, u8)| {
    let scale = u32::from(scale % 29);
    let is_integer = subject(|| Decimal::new(mantissa, scale).is_integer());
    output!("is integer", is_integer);
    check!("as in i128", diff(is_integer, i128::from(mantissa) % 10_i128.pow(scale) == 0));
});
