//! Tests that each law holds for std's types, and is broken by a type with a planted fault.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};

use super::*;

const HOLDS: Law = Some(Ok(()));

#[track_caller]
fn why(law: Law) -> String {
    law.unwrap().unwrap_err()
}

/// Equality ignores the second field, and the hash and the order do not.
#[derive(Debug, Eq, PartialOrd, Ord)]
struct Loose(u8, u8);

impl PartialEq for Loose {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Hash for Loose {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0, self.1).hash(hasher);
    }
}

#[test]
fn equality_hashes_and_order_must_agree() {
    assert_eq!(eq_hash_ord("a", "b", "a"), HOLDS);
    assert_eq!(partial_order(&f64::NAN, &1.0, &2.0), HOLDS);
    let (a, b) = (Loose(1, 1), Loose(1, 2));
    assert_eq!(
        why(hash(&a, &b)),
        "a == b, but their hashes differ, for (Loose(1, 1), Loose(1, 2))"
    );
    assert!(why(order(&a, &b, &b)).starts_with("a == b disagrees with partial_cmp"));
}

#[test]
fn an_order_must_be_transitive() {
    #[derive(Debug, PartialEq)]
    struct Hand(i8);
    impl PartialOrd for Hand {
        fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
            Some(((self.0 - other.0 + 4) % 3).cmp(&1))
        }
    }
    assert!(why(partial_order(&Hand(0), &Hand(1), &Hand(2))).starts_with("the order of a and c"));
}

#[test]
fn what_is_printed_must_parse_to_the_same() {
    #[derive(Debug, PartialEq)]
    struct Tens(u8);
    impl std::fmt::Display for Tens {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{}", self.0 / 10 * 10)
        }
    }
    impl std::str::FromStr for Tens {
        type Err = ();
        fn from_str(text: &str) -> Result<Self, ()> {
            text.parse().map(Self).map_err(drop)
        }
    }
    assert_eq!([print_parse(&f64::NAN), print_parse(&Tens(20))], [HOLDS, HOLDS]);
    assert_eq!(
        why(print_parse(&Tens(21))),
        "parsed from \"20\", Some(Tens(20)) is not Some(Tens(21))"
    );
}

/// Counts to 5, with a fault in the method that it names.
struct Faulty(std::ops::Range<u8>, &'static str);

impl Iterator for Faulty {
    type Item = u8;

    fn next(&mut self) -> Option<u8> {
        self.0.next()
    }

    fn nth(&mut self, n: usize) -> Option<u8> {
        self.0.nth(n + usize::from(self.1 == "nth"))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (if self.1 == "size_hint" { 5 } else { 0 }, None)
    }

    fn count(self) -> usize {
        self.0.count() + usize::from(self.1 == "count")
    }

    fn last(self) -> Option<u8> {
        self.0.last().filter(|_| self.1 != "last")
    }
}

impl DoubleEndedIterator for Faulty {
    fn next_back(&mut self) -> Option<u8> {
        if self.1 == "next_back" { self.0.next() } else { self.0.next_back() }
    }
}

#[test]
fn each_method_of_an_iterator_is_held_to_next() {
    let law = |fault| double_ended(|| Faulty(0..5, fault), &[0, 1, -1]);
    assert_eq!(law(""), HOLDS);
    assert_eq!(why(law("nth")), "after the steps [0], step 1 gives 3 and not 2");
    assert_eq!(why(law("next_back")), "after the steps [0, 1], step -1 gives 3 and not 4");
    assert_eq!(
        why(law("size_hint")),
        "after the steps [0], size_hint is (5, None) with 4 items left"
    );
    assert_eq!(why(law("count")), "after the steps [0, 1, -1], by count, 2 is not 1");
    assert!(why(law("last")).contains("by last"));
    assert_eq!(walk(0..5, &[-2, 1, 9, 0]), [3, 1]);
}

#[test]
fn an_endless_or_changing_iterator_is_not_judged() {
    let made = std::cell::Cell::new(0);
    assert_eq!(iterator(|| 0.., &[1_u8]), None);
    assert_eq!(iterator(|| 0..made.replace(made.get() + 1), &[1_u8]), None);
    assert_eq!(iterator(|| "abc".chars(), &[7_u8, 0]), HOLDS);
}

#[test]
fn the_forms_of_an_operation_must_agree() {
    assert_eq!(twins(None, [1]), None);
    assert_eq!(why(twins(Some(3), [3, 4])), "4 is not 3");
    assert_eq!(saturates(None, u8::MAX, [u8::MIN, u8::MAX]), HOLDS);
    assert_eq!(why(saturates(None, 7, [u8::MIN, u8::MAX])), "an overflow gives no limit, for 7");
    assert_eq!(overflows(None, 4, 250_u8.overflowing_add(10)), HOLDS);
    assert_eq!(why(overflows(None, 4, (4, false))), "(4, false) is not (4, true)");
    assert_eq!(agrees(None::<u8>, u16::from, || unreachable!()), None);
    assert_eq!(why(agrees(Some(2_u8), u16::from, || 3)), "3 is not 2");
}

#[test]
fn subtraction_breaks_the_laws_that_addition_keeps() {
    let all = |op: fn(&i8, &i8) -> i8| {
        let laws = [commutative(&1, &2, op), associative(&1, &2, &3, op), identity(&1, &0, op)];
        laws.map(|law| law == HOLDS)
    };
    assert_eq!([all(|a, b| a + b), all(|a, b| a - b)], [[true; 3], [false; 3]]);
    assert_eq!(distributive([&2, &3, &4], |a, b| a * b, |a, b| a + b), HOLDS);
    assert_eq!(why(distributive([&2, &3, &4], |a, b| a + b, |a, b| a * b)), "14 is not 30");
    assert_eq!(
        [involution(&2, |a| -a), involution(&2, |a| a + 1)].map(|law| law == HOLDS),
        [true, false]
    );
}

#[test]
fn chunks_must_not_matter() {
    let first_read = |mut source: Chunks<'_>| source.read(&mut [0; 9]).unwrap();
    assert_eq!(why(parser(b"abc", &[2], first_read)), "2 is not 3");
    assert_eq!(parser(b"abc", &[], first_read), None);
    assert_eq!(reader(b"abcde", &[0, 3], |source| Some(source.take(4))), HOLDS);
    let drops_a_chunk = |mut source| (first_read_of(&mut source) > 0).then_some(source);
    assert_eq!(why(reader(b"abc", &[2], drops_a_chunk)), "Some([99]) is not Some([])");
    assert_eq!(reader(b"", &[200], |_| Some(io::repeat(0))), None);

    struct Writes(usize);
    impl Write for Writes {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += 1;
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    assert_eq!(writer(b"abc", &[1], Vec::new, |bytes| bytes), HOLDS);
    assert_eq!(why(writer(b"abc", &[1], || Writes(0), |it| it.0)), "Some(3) is not Some(1)");
}

fn first_read_of(source: &mut Chunks<'_>) -> usize {
    source.read(&mut [0; 9]).unwrap()
}

#[test]
fn a_list_of_methods_names_the_first_step_that_differs() {
    let (mut list, mut set) = (VecDeque::from([2, 1]), BTreeSet::from([1, 2]));
    let mut law = |steps: &[(u8, u8)]| {
        crate::methods!(steps, list, set, |key| [
            contains(&key),
            iter().collect::<Vec<_>>(),
            retain(|it| *it != key)
        ])
    };
    assert_eq!([law(&[]), law(&[(0, 1), (3, 9)])], [None, HOLDS]);
    assert_eq!(
        why(law(&[(0, 1), (1, 0)])),
        "step 2 of 2: iter().collect() with 0; after: [contains(&key) with 1]; subject: [2, 1]; model: [1, 2]"
    );
}

#[test]
fn exact_arithmetic_agrees_with_i128() {
    let values = [0_i128, 1, -1, 7, -10, 99, 1000, -123_456_789, 999_999_999_999_999_999];
    let number = |value: i128| exact(value).unwrap();
    for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
        let (x, y) = (|| number(a), || number(b));
        assert_eq!(
            [x() + y(), x() - y(), x() * y()].map(|it| it.to_string()),
            [a + b, a - b, a * b].map(|it| it.to_string())
        );
        assert_eq!((x() / y()).map(Exact::trunc), a.checked_div(b).map(number));
        assert_eq!(x() % y(), a.checked_rem(b).map(number));
        assert_eq!(x().modulo(y().abs()), a.checked_rem_euclid(b).map(number));
        assert_eq!(x().partial_cmp(&y()), Some(a.cmp(&b)));
    }
}

#[test]
fn a_result_must_be_right_to_its_last_digit() {
    let two_thirds = || (exact(2).unwrap() / exact(3).unwrap()).unwrap();
    assert_eq!(exact("-1.50E+2"), exact(-150));
    assert_eq!(["", "1s", "NaN", "1/0", "1e999", "--1"].map(|it| exact(it).is_some()), [false; 6]);
    assert_eq!(
        [
            rounds("0.66", two_thirds()),
            nearest("6.7e-1", two_thirds()),
            rounds("4/6", two_thirds())
        ],
        [HOLDS; 3]
    );
    assert!(why(nearest("0.66", two_thirds())).starts_with("0.66 is not the nearest to 0.6666"));
    assert_eq!(why(rounds(9, exact(2).unwrap().pow(exact(3).unwrap()).unwrap())), "9 is not 8");
    assert_eq!(
        [0, 2, 3, 4].map(|it| root(it, exact(9).unwrap(), 2) == HOLDS),
        [false, false, true, false]
    );
    assert_eq!(
        [root(0, exact(0).unwrap(), 2), near(1.000_01, 1.0), near(f64::NAN, f64::NAN)],
        [HOLDS; 3]
    );
    assert_eq!(why(rounds(0, exact("1/10").unwrap() * exact("1/10").unwrap())), "0 is not 0.01");
    assert_eq!([-2, 2].map(|it| root(it, exact(-8).unwrap(), 3) == HOLDS), [true, false]);
    assert_eq!([in_full(&0.5), in_full(&f64::NAN)], [Some("0.5".to_owned()), None]);
    assert_eq!(why(near(1.0, f64::INFINITY)), "1.0 is not near inf");
}

#[test]
fn a_random_order_breaks_no_law() {
    let make = || std::collections::HashSet::from([1, 2]).into_iter();
    assert!((0..200).all(|_| iterator(make, &[0_u8]).is_none_or(|it| it.is_ok())));
}
