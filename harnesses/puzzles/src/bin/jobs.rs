//! Has two jobs, of which one has far more code than the other.

use std::hint::black_box;

use oraclefuzz::arbitrary::{Arbitrary, Result, Unstructured};
use oraclefuzz::{check, target};

#[derive(Debug)]
enum Job<'a> {
    Parse(&'a [u8]),
    Add(u64),
}

impl<'a> Arbitrary<'a> for Job<'a> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> Result<Self> {
        Ok(if bytes.arbitrary()? {
            Self::Add(bytes.arbitrary()?)
        } else {
            Self::Parse(bytes.bytes(bytes.len().min(12))?)
        })
    }
}

macro_rules! branches {
    ($byte:expr; $($value:literal)+) => {$(if $byte == $value { black_box($value); })+};
}

target!(|job: Job<'_>| match job {
    Job::Parse(bytes) => {
        for &byte in bytes {
            branches!(byte; 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
        }
        check!("parses", black_box(true));
    }
    Job::Add(number) => {
        check!("adds", black_box(number) == number);
    }
});
