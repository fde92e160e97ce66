//! Tests the way from a suspect run that a person confirms to a finding, its test and its fix.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

const SUBJECT: &str = "pub fn double(n: u16) -> u32 {
    if n % 53 == 20 {
        return std::hint::black_box(7);
    }
    2 * u32::from(n)
}
";
const HARNESS: &str = "oraclefuzz::target!(|n: u16| {
    let twice = oraclefuzz::subject(|| my_lib::double(n));
    oraclefuzz::output!(\"twice\", twice);
});
";

fn press(made: &Crate, keys: &str) -> Done {
    made.write("keys", keys);
    let mut review = tool();
    review.current_dir(made.path("")).args(["review", "confirmed", "--no-mutants", "--json"]);
    Done::of(review.stdin(fs::File::open(made.path("keys")).unwrap())).exits(0)
}

fn cargo_test(made: &Crate) -> Done {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("harnesses");
    let mut cargo = Command::new("cargo");
    cargo.current_dir(made.path("fuzz")).env("CARGO_TARGET_DIR", folder);
    Done::of(cargo.arg("test"))
}

#[test]
fn a_confirmed_suspect_is_triaged_reported_tested_and_fixed_only_by_a_person() {
    let made = Crate::new("confirmed");
    made.write("src/lib.rs", SUBJECT);
    made.write("fuzz/fuzz_targets/confirmed.rs", HARNESS);
    made.call("run confirmed --seed 1 --runs 5000").exits(0);
    made.call("export confirmed --out data").exits(0);
    made.call("train data --out model --model novelty").exits(0);
    made.call("run confirmed --seed 2 --runs 5000 --model model").exits(0);
    made.call("report confirmed --out before.html").exits(0);
    let page = made.read("before.html");
    assert!(page.contains("Runs that a model suspects") && !page.contains("judgement"));

    assert_eq!(press(&made, "fuq").says("twice = 7").json()["finding"], json!(null));
    let id = text(&press(&made, "fq").json()["finding"]).to_owned();
    let triaged = made.call("triage confirmed --json").exits(0).json();
    let finding = find(&triaged["findings"], "id", &id);
    let line = number(&finding["causes"][0]["suspects"][0]["line"]);
    assert!(finding["kind"] == "oracle" && (2..=3).contains(&line), "{finding:#}");
    made.call("report confirmed --out after.sarif").exits(0);
    assert!(made.read("after.sarif").contains("a person's judgement"));
    made.call("run confirmed --runs 100").exits(1);
    made.call(&format!("suppress confirmed {id}")).exits(0);
    let warnings = &made.call("run confirmed --runs 100 --json").exits(0).json()["warnings"];
    assert!(!warnings.to_string().contains("suppressions"), "{warnings}");
    made.call(&format!("suppress confirmed {id} --remove")).exits(0);
    made.call(&format!("regress confirmed {id}")).exits(0);
    made.edit(
        "fuzz/fuzz_targets/confirmed.rs",
        "twice);",
        "twice); oraclefuzz::output!(\"n\", n);",
    );
    cargo_test(&made).exits(101).says("the bug shows");
    made.write("fuzz/fuzz_targets/confirmed.rs", HARNESS);

    made.edit("src/lib.rs", "black_box(7)", "black_box(2 * u32::from(n))");
    cargo_test(&made).exits(0).says("1 passed");
    made.call("run confirmed --runs 100").says("`review` asks whether they are right now");
    let status = || {
        let findings = made.call("findings confirmed --json").json();
        find(&findings["findings"], "id", &id)["status"].clone()
    };
    assert_ne!(status(), "fixed", "other outputs may be wrong too");
    press(&made, "pq").says("is fixed");
    assert_eq!(status(), "fixed");
    made.call("run confirmed --runs 100").exits(0);

    let mended = made.read("src/lib.rs");
    made.write("src/lib.rs", SUBJECT);
    made.call("run confirmed --runs 100").exits(1);
    assert_eq!(status(), "open");
    made.write("src/lib.rs", &mended);
    made.call("run confirmed --runs 100").exits(0);
    assert_eq!(status(), "fixed", "a person has passed these very outputs");
}
