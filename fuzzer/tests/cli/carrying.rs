//! Tests models and datasets whose subject has been edited since they were made.

use serde_json::{Value, json};

use crate::packages::Crate;
use crate::tool::*;

const SUBJECT: &str = "use std::hint::black_box as keep;
pub fn half(n: u16) -> u16 {
    if n % 9 == 4 { keep(0) } else { n / 2 }
}
";
/// The same bug has moved to another file and been given another name, behind new branches.
const MOVED: &str = "use std::hint::black_box as keep;

pub fn halve(n: u16) -> u16 {
    if n % 7 == 1 { keep(()); }
    if n % 5 == 2 { keep(1); }
    if n % 9 == 4 { keep(0) } else { n / 2 }
}
";

fn labels(rows: &[Value]) -> Vec<Value> {
    rows.iter().map(|row| json!([row["id"], row["label"]])).collect()
}

#[test]
fn a_model_outlives_an_edit_and_is_refused_after_a_rewrite() {
    let made = Crate::new("edited");
    made.write("src/lib.rs", SUBJECT);
    made.write(
        "fuzz/fuzz_targets/edited.rs",
        r#"oraclefuzz::target!(|n: u16| oraclefuzz::check_eq!("halves", oraclefuzz::subject(|| my_lib::half(n)), n / 2));"#,
    );
    made.call("run edited --seed 1 --runs 3000").exits(1);
    made.call("export edited --out old --label pass,fail").exits(0);
    let trained = made.call("train old --out model --features bc2 --json").exits(0).json();
    assert_eq!(trained["lines"][0]["line"], 3);

    made.write("src/lib.rs", "mod moved;\npub use moved::halve as half;\n");
    made.write("src/moved.rs", MOVED);
    made.call("export edited --from old --out new").exits(0);
    let [old, new] = ["old", "new"].map(|name| json_lines(&made.path(name).join("traces.jsonl")));
    assert!(labels(&old) == labels(&new) && old != new);
    let done = made.call("predict model new --json").exits(0).says("100% of its weight still");
    let predicted = done.json();
    assert!(labels(list(&predicted["predictions"])) == labels(&new));
    let line = &predicted["lines"][0];
    assert!(text(&line["file"]).ends_with("moved.rs") && line["line"] == 6, "{line}");
    made.call("run edited --runs 100 --model model").exits(1).says("100% of its weight still");

    // Each build supplies one label, so only a model that matches their edges can tell what sets the labels apart.
    made.call("export edited --from old --out passing").exits(0);
    let keep = |folder: &str, rows: &[Value], label: &str| {
        let kept = rows.iter().filter(|it| it["label"] == label).map(|it| format!("{it}\n"));
        made.write(&format!("{folder}/traces.jsonl"), &String::from_iter(kept));
    };
    keep("old", &old, "fail");
    keep("passing", &new, "pass");
    made.call("train old passing --out both --features bc2").exits(0);
    let predicted = made.call("predict both new --json").exits(0).json();
    assert!(labels(list(&predicted["predictions"])) == labels(&new));

    made.write("src/lib.rs", "pub fn half(n: u16) -> u16 { (0..n.min(9)).fold(n, |sum, it| sum ^ std::hint::black_box(it)) }");
    made.call("run edited --runs 100 --model model")
        .exits(2)
        .says("gone or changed")
        .says("--from OLD_DATASET");
}

#[test]
fn the_rare_code_of_a_function_that_is_gone_counts_as_lost() {
    let subject = "use std::hint::black_box as keep;
#[inline(never)]
pub fn padding(mut n: u16) { for _ in 0..keep(30) { n = keep(n); } }
#[inline(never)]
pub fn OWN(NUMBER: u16) -> u16 {
    if NUMBER % 9 == 4 { keep(0) } else { keep(NUMBER / 2) }
}
pub use OWN as half;";
    let made = Crate::new("renamed");
    let name = |own, number| {
        made.write("src/lib.rs", &subject.replace("OWN", own).replace("NUMBER", number))
    };
    name("old", "n");
    made.write(
        "fuzz/fuzz_targets/renamed.rs",
        r#"oraclefuzz::target!(|n: u16| oraclefuzz::check_eq!("halves", oraclefuzz::subject(|| { my_lib::padding(n); my_lib::half(n) }), n / 2));"#,
    );
    made.call("run renamed --seed 1 --runs 3000").exits(1);
    made.call("export renamed --out old --label pass,fail").exits(0);
    made.call("train old --out model --model lr --features bc2").exits(0);
    name("new", "number");
    made.call("export renamed --from old --out new").exits(0);
    made.call("predict model new")
        .exits(2)
        .says("100% of its weight lies on code or outputs that are gone");
}
