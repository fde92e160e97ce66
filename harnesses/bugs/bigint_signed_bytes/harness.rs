//! A round trip through two's complement bytes.

use num_bigint::BigInt;
use oraclefuzz::{check_eq, output, subject, target};

target!(|bytes: Vec<u8>| {
    let number = BigInt::from_signed_bytes_be(&bytes);
    let back = subject(|| BigInt::from_signed_bytes_be(&number.to_signed_bytes_be()));
    output!("back", back);
    check_eq!("reads back", back, number);
});
