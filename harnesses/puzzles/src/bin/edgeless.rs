//! A wrong value that no edge gives away.

use oraclefuzz::{check, subject, target};

target!(|number: u8| check!("is not 42", subject(|| subjects::scramble(number)) != 42));
