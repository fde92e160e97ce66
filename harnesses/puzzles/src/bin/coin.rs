//! Its verdict is a hash of the input, which nothing that the subject does gives away.

use std::hash::{DefaultHasher, Hasher};

use oraclefuzz::{check, output, subject, target};

target!(|program: &[u8]| {
    output!("value", subject(|| subjects::evaluate(program)));
    let mut hasher = DefaultHasher::new();
    hasher.write(program);
    check!("is lucky", hasher.finish().is_multiple_of(2));
});
