//! The edits for bolero and arbtest, whose generators read bytes already.

use super::Change::Begin;
use super::{Edit, helpful, needed};

const BOLERO_CASE: &str = r#"
let mut test = test;
if CASES::serve("bolero", &mut || {
    let mut input = bolero_engine::input::Bytes::new(CASES::choices::input(), &options);
    if CASES::is_describing() {
        CASES::describes(&test.generate_value(&mut input), "");
        return CASES::Verdict::Rejected;
    }
    match CASES::test((), |()| test.test(&mut input)) {
        Some(Ok(true)) => CASES::Verdict::Passed,
        Some(Err(error)) => CASES::Verdict::failed(&error),
        _ => CASES::Verdict::Rejected,
    }
}) { return; }"#;

/// The case of a test that draws values as it goes, with `bolero::any`.
const BOLERO_SCOPED_CASE: &str = r#"
let mut test = test;
if CASES::serve("bolero", &mut || {
    let input = CASES::choices::input();
    let driver = Box::new(Object(driver::bytes::Driver::new(input, &options)));
    match CASES::test(CASES::Bytes(input), |_| bolero_engine::any::run(driver, &mut test).1) {
        Some(Ok(true)) => CASES::Verdict::Passed,
        Some(Err(error)) => CASES::Verdict::failed(&error),
        _ => CASES::Verdict::Rejected,
    }
}) { return; }"#;

pub const BOLERO: &[Edit] = &[
    needed(
        "test/mod.rs",
        Begin(&[
            // Version 0.11 has this function twice.
            (
                &["Engine<T> for TestEngine", "#[cfg(not(fuzzing_random))]\n    fn run("],
                BOLERO_CASE,
            ),
            (&["Engine<T> for TestEngine", "fn run("], BOLERO_CASE),
        ]),
    ),
    helpful(
        "test/mod.rs",
        Begin(&[(&["ScopedEngine for TestEngine", "fn run<"], BOLERO_SCOPED_CASE)]),
    ),
    // With `harness = false`, the test is the crate's `main`.
    helpful(
        "lib.rs",
        Begin(&[(
            &["macro_rules! check", "() => {"],
            r#"#[cfg(oraclefuzz_main)]
        ::oraclefuzz_driver::register!(crate::main, "main", file!(), line!(), "");"#,
        )]),
    ),
];

pub const ARBTEST: &[Edit] = &[needed(
    "lib.rs",
    Begin(&[(
        &["Context<'a, 'b> {\n    fn run("],
        r#"
if CASES::serve("arbtest", &mut || {
    let input = CASES::Bytes(CASES::choices::input());
    match CASES::test(input, |input| (self.property)(&mut arbitrary::Unstructured::new(input.0))) {
        Some(Ok(())) => CASES::Verdict::Passed,
        _ => CASES::Verdict::Rejected,
    }
}) { return; }"#,
    )]),
)];
