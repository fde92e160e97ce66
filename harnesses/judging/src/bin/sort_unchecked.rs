use oraclefuzz::{output, subject, target};

target!(|items: Vec<u8>| {
    let sorted = subject(|| subject::sort::sort(&items));
    output!("sorted", sorted);
});
