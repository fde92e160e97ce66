use oraclefuzz::{check, check_eq, subject, target};

target!(|(a, b): (&str, &str)| {
    let distance = subject(|| strsim::levenshtein(a, b));
    check_eq!("zero only for equals", distance == 0, a == b);
    check!("in range", (0.0..=1.0).contains(&subject(|| strsim::jaro_winkler(a, b))));
});
