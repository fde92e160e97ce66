use oraclefuzz::{check_eq, output, subject, target};

target!(|items: Vec<u8>| {
    let sorted = subject(|| subject::sort::sort(&items));
    output!("sorted", sorted);
    check_eq!("as long", sorted.len(), items.len());
    let mut expected = items;
    expected.sort();
    check_eq!("as in std", sorted, expected);
});
