use oraclefuzz::{assume, check, check_eq, output, subject, target};

target!(|input: (String, String)| {
    let (a, b) = input;
    assume!(!a.is_empty());
    let ab = subject(|| strsim::jaro(&a, &b));
    let ba = subject(|| strsim::jaro(&b, &a));
    output!("score", ab);
    check!("in range", (0.0..=1.0).contains(&ab));
    check!("symmetric", (ab - ba).abs() < 1e-9, "{ab} one way, {ba} the other");
    check_eq!("identity", subject(|| strsim::jaro(&a, &a)), 1.0);
});
