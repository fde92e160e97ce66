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

fn press(made: &Crate, target: &str, keys: &str) -> Done {
    made.write("keys", keys);
    let mut review = tool();
    review.current_dir(made.path("")).args(["review", target, "--no-mutants", "--json"]);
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

    assert_eq!(press(&made, "confirmed", "fuq").says("twice = 7").json()["finding"], json!(null));
    let id = text(&press(&made, "confirmed", "fq").json()["finding"]).to_owned();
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
    press(&made, "confirmed", "pq").says("is fixed");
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

#[test]
fn a_finding_is_not_fixed_while_a_run_of_its_family_gives_the_wrong_outputs() {
    let made = Crate::new("family");
    made.write("src/lib.rs", SUBJECT);
    made.write("fuzz/fuzz_targets/family.rs", HARNESS);
    made.call("run family --seed 1 --runs 5000").exits(0);
    let first = press(&made, "family", "afq").json();
    let id = text(&first["finding"]).to_owned();
    let finding =
        || find(&made.call("findings family --json").json()["findings"], "id", &id).clone();
    let seen = text(&finding()["decoded"]).to_owned();

    made.edit(
        "src/lib.rs",
        "black_box(7)",
        &format!("black_box(if n == {seen} {{ 2 * u32::from(n) }} else {{ 7 }})"),
    );
    made.call("run family --runs 100").exits(1);
    assert!(finding()["status"] == "open" && finding()["decoded"] != *seen, "{:#}", finding());
    press(&made, "family", "pq");
    assert_eq!(finding()["status"], "open");
    let triaged = made.call("triage family --json").exits(0).json();
    assert_ne!(triaged["findings"][0]["causes"][0]["suspects"], json!([]));

    made.edit("src/lib.rs", "{ 7 }", "{ 2 * u32::from(n) }");
    made.call("run family --runs 100");
    let answered = press(&made, "family", "apq").says("is fixed").json()["answered"].clone();
    assert!(list(&answered).len() > 2, "the family is asked about together: {answered}");

    // The labels are for the mended outputs, but the person has called these ones wrong.
    made.write("src/lib.rs", SUBJECT);
    made.call("export family --out data --label-source person").exits(0);
    let rows = json!(json_lines(&made.path("data/traces.jsonl")));
    for run in each(&first["answered"], "id") {
        assert_eq!(find(&rows, "id", run)["label"], "fail");
    }
}

#[test]
fn an_input_that_decodes_as_a_labelled_one_is_no_suspect() {
    let made = Crate::new("alike");
    made.write("src/lib.rs", &SUBJECT.replace("n % 53 == 20", "n == 20"));
    made.write("fuzz/fuzz_targets/alike.rs", HARNESS);
    made.write("judge.sh", r#"read -r hello; echo '{"protocol": 1}'
while read -r line; do case $line in *'"decoded":"20"'*) p=1;; *) p=0;; esac; echo "{\"probability\": $p}"; done"#);
    made.write("fuzz/oraclefuzz.toml", "model = 'program:sh judge.sh'");
    let suspects = |input: &str| {
        made.write("fuzz/corpus/alike/seed", input);
        let run = made.call("run alike --runs 0 --model-every 1 --json").exits(0).json();
        assert!(number(&run["model"]["suspected"]) > 0, "{run:#}");
        list(&run["findings"]).len()
    };
    assert_eq!(suspects("\x14\0a"), 1);
    press(&made, "alike", "pq");
    assert_eq!(suspects("\x14\0b"), 0);
}
