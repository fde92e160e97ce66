//! Checks that this release still reads models of the first format, and gets the same answers from
//! them.

use std::fs;
use std::path::Path;

use oraclefuzz_learned::{Example, SavedModel};
use oraclefuzz_trace::{Comparison, EdgeId, Label, Observation, SiteId, Trace};
use serde_json::json;

/// Each golden model's name, with its probabilities for the runs 42 and 63. Each model was trained
/// on the runs from 0 to 59, of which the runs from 50 on fail.
const MODELS: [(&str, [f64; 2]); 8] = [
    ("lr", [9.85128e-3, 9.78444e-1]),
    ("svc", [1.47589e-1, 8.74064e-1]),
    ("rf", [0.00000e0, 9.10000e-1]),
    ("gru", [8.20568e-6, 9.99990e-1]),
    ("lstm", [1.49783e-5, 9.99986e-1]),
    ("boost", [1.69750e-2, 9.79732e-1]),
    ("cluster", [8.10811e-2, 2.72727e-1]),
    ("approximator", [1.80126e-4, 5.02668e-1]),
];

/// Returns the made-up run number `n`, which has some features of every family.
fn run(n: u32) -> Observation {
    let edges = [1, 2 + n % 2, 4 + n / 50, 1, 2 + n % 3].map(EdgeId).into();
    let compared = |site, left_is_constant| Comparison {
        site: SiteId(site),
        bits: 32,
        left: 49,
        right: n.into(),
        left_is_constant,
    };
    Observation {
        input: vec![n as u8 % 7, n as u8 / 7],
        decoded: Some(format!("Pair({}, -{}.5)", n % 7, n / 7)),
        trace: Trace { edges, calls: vec![0, 3], truncated: false },
        operands: Some(vec![compared(9, true), compared(11, false)]),
        outputs: Some(vec![
            ("sum".into(), json!(n % 7 + n / 7)),
            ("text".into(), json!(format!("x{} {}", n % 4, n / 9))),
        ]),
    }
}

fn golden(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}-v1.model")))
        .unwrap()
}

#[test]
fn a_model_of_the_first_format_gives_the_probability_that_it_gave() {
    for (name, expected) in MODELS {
        let SavedModel { model, .. } = SavedModel::decode(&golden(name)).unwrap();
        assert_eq!(model.recipe().kind.name(), name);
        for (n, expected) in [42, 63].into_iter().zip(expected) {
            let probability =
                model.probability(&Example::new(&run(n), Label::Unknown, model.recipe().features));
            assert!((probability - expected).abs() <= 1e-4 * expected, "{name}: {probability}");
        }
    }
}

#[test]
fn a_file_that_is_newer_damaged_or_something_else_is_refused() {
    let (whole, error) =
        (golden("rf"), |file: &[u8]| SavedModel::decode(file).unwrap_err().to_string());
    for at in (21..whole.len()).step_by(41) {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        assert!([&flipped, &whole[..at]].iter().all(|file| error(file).contains("damaged")));
    }
    assert!(error(b"oraclefuzz-model\n\x03\0\0\0").contains("format 3"));
    assert!(error(b"{}").contains("not a model"));
}
