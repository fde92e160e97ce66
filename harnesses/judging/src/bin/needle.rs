use oraclefuzz::{check, output, subject, target};

target!(|key: u64| {
    let found = subject(|| subject::survey::needle(key));
    output!("found", found);
    check!("is small", found < 2);
});
