//! Prepares `evaluate --test`, which trains on one dataset and tests on another.

use anyhow::{Result, ensure};
use oraclefuzz_analysis::model_files::Dataset;
use oraclefuzz_base::display::counted;
use oraclefuzz_base::notices::note;
use oraclefuzz_learned::Split;
use oraclefuzz_trace::Label;

/// Returns the split between the two datasets. Its test side has no input that is trained on, and
/// must have both passing and failing runs.
pub fn split<'a>(training: &'a Dataset, test: &'a Dataset) -> Result<Split<'a>> {
    let split = Split::across(&training.read.examples, &test.read.examples);
    let labelled = test.read.examples.iter().filter(|it| it.label != Label::Unknown).count();
    if let dropped @ 1.. = labelled - split.test().len() {
        note(format_args!(
            "Left out {} of the test side: its inputs that training has too, and others to keep its failing rate.",
            counted(dropped as u64, "run")
        ));
    }
    for label in [Label::Pass, Label::Fail] {
        let has_any = split.test().iter().any(|it| it.label == label);
        ensure!(
            has_any,
            "the test side has no input labelled {label} that is not trained on, and needs both labels; export it from another campaign"
        );
    }
    Ok(split)
}
