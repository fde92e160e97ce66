//! The edits for quickcheck. From version 1 its generator is a type, and before that it is a trait.
//!
//! Every generator reads the input while a value is being made, since an `Arbitrary` may create one of its own.

use super::Change::{Append, Begin, Replace};
use super::{Edit, helpful, needed};

const TESTER: &str = "tester.rs";
const ARBITRARY: &str = "arbitrary.rs";

const VERDICT: Edit = needed(
    TESTER,
    Append(
        r#"
fn oraclefuzz_verdict(result: TestResult) -> CASES::Verdict {
    match result.status {
        Pass => CASES::Verdict::Passed,
        Discard => CASES::Verdict::Rejected,
        Fail => CASES::Verdict::Failed(result.err.unwrap_or_else(|| "the property is false".to_owned())),
    }
}"#,
    ),
);

const LOOP: Edit = needed(
    TESTER,
    Begin(&[
        (
            &["gen: G", "fn quicktest<"],
            r#"if CASES::serve("quickcheck", &mut || oraclefuzz_verdict(f.result(&mut self.gen))) {
        return Ok(self.max_tests); }"#,
        ),
        (
            &["rng: Gen", "fn quicktest<"],
            r#"if CASES::serve("quickcheck", &mut || oraclefuzz_verdict(f.result(&mut self.rng))) {
        return Ok(self.max_tests); }"#,
        ),
    ]),
);

/// Calls the property once, and lets its panic through. quickcheck would go on to shrink a failure.
const CASE: Edit = needed(
    TESTER,
    Begin(&[(
        &["macro_rules! testable_fn", "fn result"],
        "if CASES::is_in_case() {
    let arguments: ($($name,)*) = Arbitrary::arbitrary(g);
    let result = CASES::test(arguments, |($($name,)*)| (*self)($($name),*).result(g));
    return result.unwrap_or_else(TestResult::discard);
}",
    )]),
);

const LIST: Edit = helpful(ARBITRARY, Begin(&[(&["Arbitrary for Vec<A>", "fn arbitrary"], "if CASES::choices::is_literal() {
    let mut items = Vec::new();
    while items.len() + 1 < g.size() && CASES::choices::has_more::<A, ()>() { items.push(A::arbitrary(g)); }
    return items;
}")]));

const TEXT: Edit = helpful(
    ARBITRARY,
    Begin(&[(
        &["Arbitrary for String", "fn arbitrary"],
        "if CASES::choices::is_literal() {
    return Vec::<char>::arbitrary(g).into_iter().collect(); }",
    )]),
);

/// This suits each type whose generator can give every value.
const ANY: &str = "if CASES::choices::is_literal() { if let Some(value) = CASES::choices::any() { return value; } }";

const CHAR: Edit = helpful(ARBITRARY, Begin(&[(&["Arbitrary for char", "fn arbitrary"], ANY)]));

const RANDOM: &str = "if let Some(value) = CASES::choices::any() { return value; }";
const IN_RANGE: &str = "if let Some(value) = CASES::choices::in_range(&range) { return value; }";

pub const EDITS: &[Edit] = &[
    VERDICT,
    LOOP,
    CASE,
    needed(ARBITRARY, Begin(&[(&["fn random<T>"], RANDOM), (&["fn gen<T>"], RANDOM)])),
    needed(ARBITRARY, Begin(&[(&["fn random_range<"], IN_RANGE), (&["fn gen_range<"], IN_RANGE)])),
    needed(
        ARBITRARY,
        Begin(&[(
            &["pub fn choose<"],
            "if let Some(at) = CASES::choices::between(&0, &slice.len(), false) {
        return slice.get::<usize>(at); }",
        )]),
    ),
    LIST,
    TEXT,
    CHAR,
    helpful(ARBITRARY, Begin(&[(&["macro_rules! unsigned_arbitrary", "fn arbitrary"], ANY)])),
    helpful(ARBITRARY, Begin(&[(&["macro_rules! signed_arbitrary", "fn arbitrary"], ANY)])),
    helpful(ARBITRARY, Begin(&[(&["Arbitrary for usize", "fn arbitrary"], ANY)])),
    helpful(ARBITRARY, Begin(&[(&["Arbitrary for isize", "fn arbitrary"], ANY)])),
];

/// The integers of these versions stay below the generator's size, and so are read as numbers of a range.
pub const OLD_EDITS: &[Edit] = &[
    VERDICT,
    LOOP,
    CASE,
    needed(ARBITRARY, Begin(&[(&["for StdGen<R>", "fn next_u32"], RANDOM)])),
    needed(ARBITRARY, Begin(&[(&["for StdGen<R>", "fn next_u64"], RANDOM)])),
    needed(ARBITRARY, Begin(&[(&["for StdGen<R>", "fn fill_bytes"], "if CASES::choices::fill(dest) { return; }")])),
    LIST,
    TEXT,
    CHAR,
    helpful(ARBITRARY, Begin(&[(&["Arbitrary for bool", "fn arbitrary"], ANY)])),
    helpful(ARBITRARY, Replace("g.gen_range(", "crate::oraclefuzz_range!(g, ")),
    helpful("lib.rs", Append("
#[doc(hidden)]
#[macro_export]
macro_rules! oraclefuzz_range {
    ($g:expr, $low:expr, $high:expr $(,)*) => {{
        let (low, high) = ($low, $high);
        match CASES::choices::between(&low, &high, false) { Some(value) => value, None => $g.gen_range(low, high) }
    }};
}")),
];
