//! Checks that this release still reads models of every format, and gets the same answers from them.

use std::fs;
use std::path::Path;

use oraclefuzz_learned::SavedModel;
use oraclefuzz_trace::{Comparison, EdgeId, Observation, SiteId, Trace};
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

/// The same for the second format. The models that learn from labels are calibrated to 2% failing.
const OF_FORMAT_2: [(&str, [f64; 2]); 3] = [
    ("boost", [1.85160e-3, 4.97720e-1]),
    ("rules", [1.99681e-3, 5.28846e-1]),
    ("novelty", [1.71308e-1, 4.68232e-1]),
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

fn golden(name: &str, format: u32) -> Vec<u8> {
    fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}-v{format}.model")),
    )
    .unwrap()
}

#[test]
fn a_model_of_any_format_gives_the_probability_that_it_gave() {
    let all = MODELS.map(|it| (1, it)).into_iter().chain(OF_FORMAT_2.map(|it| (2, it)));
    for (format, (name, expected)) in all {
        let saved = SavedModel::decode(&golden(name, format)).unwrap();
        assert_eq!(saved.model.recipe().kind.name(), name);
        assert_eq!(saved.probes().is_empty(), format == 1);
        for (n, expected) in [42, 63].into_iter().zip(expected) {
            let score = saved.model.probability(&saved.example(&run(n)));
            let probability = saved.model.chance(score).unwrap_or(score);
            assert!((probability - expected).abs() <= 1e-4 * expected, "{name}: {probability}");
        }
    }
}

#[test]
fn a_file_that_is_newer_damaged_or_something_else_is_refused() {
    let (whole, error) =
        (golden("rf", 1), |file: &[u8]| SavedModel::decode(file).unwrap_err().to_string());
    for at in (21..whole.len()).step_by(41) {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        assert!([&flipped, &whole[..at]].iter().all(|file| error(file).contains("damaged")));
    }
    assert!(error(b"oraclefuzz-model\n\x03\0\0\0").contains("format 3"));
    assert!(error(b"{}").contains("not a model"));
}
