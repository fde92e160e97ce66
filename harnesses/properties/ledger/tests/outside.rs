use proptest::prelude::*;

proptest! {
    #[test]
    fn a_label_is_kept(text in "[a-z:]{0,20}") {
        prop_assert_eq!(ledger::label(&text), &text);
    }
}

quickcheck::quickcheck! {
    fn the_larger_is_no_smaller(_note: String, b: i64, a: i64) -> bool {
        ledger::larger(a, b) >= a
    }
}
