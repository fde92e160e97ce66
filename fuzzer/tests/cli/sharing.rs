//! Tests `run --shared` on a folder, `merge` and bundles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::running::{Running, eventually};
use crate::tool::*;

/// Returns a node that has these seeds in its folder `seeds`.
pub fn node(seeds: &[&str]) -> Campaign {
    let campaign = Campaign::puzzle("secrets");
    fs::create_dir(campaign.path("seeds")).unwrap();
    seeds.iter().for_each(|seed| campaign.write(&format!("seeds/{seed}"), seed));
    campaign
}

fn run(node: &Campaign, name: &str, place: &Path) -> Value {
    node.json(
        &format!(
            "run --runs 3000 --sample 50 --seeds seeds --exit-zero --node {name} --shared {}",
            place.display()
        ),
        0,
    )
}

fn merge(into: &Campaign, place: &Path) -> Value {
    into.json(&format!("merge --shared {}", place.display()), 0)
}

fn packs(place: &Path, node: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(place.join("secrets").join(node)).into_iter().flatten();
    let mut packs = Vec::from_iter(files.map(|it| it.unwrap().path()));
    packs.sort();
    packs
}

/// Returns all that a user can see of a campaign, apart from the path of its folder.
fn state(campaign: &Campaign) -> String {
    campaign.call("export --out data").exits(0);
    let rows = fs::read_to_string(campaign.path("data/traces.jsonl")).unwrap();
    let all =
        json!([campaign.json("findings", 0), campaign.json("labels", 0), campaign.corpus(), rows]);
    format!("{all:#}").replace(campaign.work.path().to_str().unwrap(), "")
}

#[test]
fn a_seed_of_one_node_reaches_a_running_node_and_a_late_one() {
    let (place, nodes) = (
        tempfile::tempdir().unwrap(),
        [node(&[]), node(&["quinces ripen late", "a harmless secret"]), node(&[])],
    );
    let mut first = Running::start(
        &nodes[0],
        &format!("run --node a --sync-every 50ms --shared {}", place.path().display()),
    );
    eventually(|| packs(place.path(), "a").pop());
    run(&nodes[1], "b", place.path());
    first.await_line("\"not 1\" failed");
    eventually(|| nodes[0].corpus().contains(&b"a harmless secret".into()).then_some(()));
    first.stop().exits(1);
    let late = run(&nodes[2], "c", place.path());
    assert_eq!(each(&late["findings"], "oracle"), ["not 1"]);
    assert!(nodes[2].corpus().contains(&b"a harmless secret".into()));
    assert_eq!(run(&nodes[2], "c", place.path())["shared"]["imported"], 0);
}

#[test]
fn merging_twice_or_in_another_order_gives_the_same_campaign() {
    let places = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let nodes = [
        node(&["the secret of 0", "trouble below 42"]),
        node(&["the secret of 0", "ALARM on high"]),
        node(&["BLUE HERONS WADE 9"]),
    ];
    // The last node has the first node's name, and an empty disk.
    let mut ran = Vec::from_iter(
        [(0, "a", 0), (1, "b", 1), (2, "a", 0)]
            .map(|(nth, name, place)| run(&nodes[nth], name, places[place].path())),
    );
    let id = |input: &str| oraclefuzz_trace::dataset::input_id(input.as_bytes());
    for (nth, name, label) in [(0, "a", "pass"), (1, "b", "fail")] {
        nodes[nth].write("said.csv", format!("id,label\n{},{label}", id("the secret of 0")));
        nodes[nth].call("labels --from said.csv").exits(0);
        ran.push(run(&nodes[nth], name, places[nth].path()));
    }

    let [one, other] = [node(&[]), node(&[])];
    merge(&one, places[0].path());
    let merged = merge(&one, places[1].path());
    for place in [1, 0, 1] {
        merge(&other, places[place].path());
    }
    assert_eq!(merge(&other, places[0].path())["packs"], 0);
    assert_eq!(state(&one), state(&other));
    assert_eq!(each(&merged["findings"], "oracle"), ["not 0", "not 2", "panic", "panic"]);
    assert_eq!(merged["executions"], ran.iter().map(|it| number(&it["executions"])).sum::<u64>());
    let failed = |answer: &Value| number(&find(&answer["oracles"], "name", "not 0")["failed"]);
    assert_eq!(failed(&merged), ran.iter().map(failed).sum::<u64>());
    assert_eq!(find(&merged["findings"], "oracle", "not 0")["hits"], failed(&merged));
    assert_eq!(
        merged["conflicts"],
        json!([{ "id": id("the secret of 0"), "pass": ["a"], "fail": ["b"], "label": null }])
    );
    let rows = Value::from(json_lines(&one.path("data/traces.jsonl")));
    assert_eq!(find(&rows, "id", &id("the secret of 0"))["label"], "unknown");
    assert!(
        list(&rows).iter().filter(|it| it["origin"] == "sample" && it["label"] == "pass").count()
            > 40
    );
    assert!(
        list(&one.json("triage --no-experiments", 0)["findings"]).iter().all(|it| list(
            &it["causes"]
        )
        .len()
            == 1)
    );

    // A node's own work is in its store already.
    merge(&nodes[1], places[1].path());
    let own = merge(&nodes[1], places[0].path());
    assert_eq!(
        (&own["executions"], &own["conflicts"][0]["label"]),
        (&merged["executions"], &"fail".into())
    );
}

#[test]
fn marks_and_causes_are_merged_under_the_same_ids_in_any_order() {
    let places = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let nodes = [node(&["trouble below 42", "the secret of 0"]), node(&["ALARM on high"])];
    for (nth, name) in ["a", "b"].into_iter().enumerate() {
        let ran = run(&nodes[nth], name, places[nth].path());
        nodes[nth].call("triage --no-experiments").exits(0);
        let id = text(&find(&ran["findings"], "oracle", "panic")["id"]);
        nodes[nth].call(&format!("mark {id} confirmed --note by-{name}")).exits(0);
        run(&nodes[nth], name, places[nth].path());
    }
    let [one, other] = [[0, 1], [1, 0]].map(|order| {
        let merged = node(&[]);
        order.into_iter().for_each(|nth| _ = merge(&merged, places[nth].path()));
        merged
    });
    assert_eq!(state(&one), state(&other));
    let findings = &one.json("findings", 0)["findings"];
    assert!(list(findings).iter().all(|it| list(&it["causes"]).len() == 1), "{findings:#}");
    for (note, input) in [("by-a", "trouble"), ("by-b", "ALARM")] {
        let marked = list(findings).iter().find(|it| it["mark"]["note"] == note).unwrap();
        assert!(text(&marked["decoded"]).contains(input), "{marked:#}");
    }

    // A mark that is made after the merge stays.
    let id = text(&find(findings, "oracle", "panic")["id"]);
    one.call(&format!("mark {id} confirmed --note here")).exits(0);
    run(&nodes[0], "a", places[0].path());
    merge(&one, places[0].path());
    assert_eq!(find(&one.json("findings", 0)["findings"], "id", id)["mark"]["note"], "here");
}

#[test]
fn a_torn_or_corrupt_pack_is_skipped_by_name_and_taken_once_it_is_whole() {
    let place = tempfile::tempdir().unwrap();
    run(&node(&["the secret of 0"]), "a", place.path());
    let [inputs, account] = <[PathBuf; 2]>::try_from(packs(place.path(), "a")).unwrap();
    let whole = fs::read(&account).unwrap();
    fs::write(&account, &whole[..whole.len() / 2]).unwrap();
    let sound = fs::read(&inputs).unwrap();
    let mut flipped = sound.clone();
    *flipped.last_mut().unwrap() ^= 1;
    fs::write(&inputs, flipped).unwrap();
    fs::write(place.path().join("secrets/.DS_Store"), "").unwrap();
    std::os::unix::fs::symlink("loop", place.path().join("secrets/loop")).unwrap();
    let torn = node(&[]).call(&format!("merge --shared {}", place.path().display()));
    torn.exits(2).says("nothing was merged").says("its checksum is wrong");
    let late = node(&[]);
    let ran = run(&late, "b", place.path());
    let unreadable = place.path().join("secrets/loop");
    assert_eq!(
        (&ran["shared"]["skipped"], &ran["findings"]),
        (&json!([unreadable, inputs]), &json!([]))
    );
    let all = node(&[]);
    assert_eq!(merge(&all, place.path())["skipped"], json!([inputs, account, unreadable]));
    fs::write(&account, whole).unwrap();
    fs::remove_file(&inputs).unwrap();
    node(&[])
        .call(&format!("merge --shared {}", place.path().display()))
        .exits(0)
        .says("lacks 1 pack of the node a")
        .says("it skipped 1 path");
    fs::write(&inputs, sound).unwrap();
    assert_eq!(each(&run(&late, "b", place.path())["findings"], "oracle"), ["not 0"]);
    assert_eq!(each(&merge(&all, place.path())["findings"], "oracle"), ["not 0"]);
}

#[test]
fn no_name_in_a_pack_becomes_a_path() {
    let place = tempfile::tempdir().unwrap();
    let ran = run(&node(&["the secret of 0"]), "a", place.path());
    let (id, path) = (text(&ran["findings"][0]["id"]), packs(place.path(), "a").pop().unwrap());
    let input = oraclefuzz_trace::dataset::input_id(b"the secret of 0");
    let mut file = fs::read(&path).unwrap();
    for (name, forged) in
        [(id, "../../.x".to_owned()), (&input, format!("../../../../{}", "y".repeat(20)))]
    {
        let at = memchr::memmem::find(&file, name.as_bytes()).unwrap();
        file[at..at + name.len()].copy_from_slice(forged.as_bytes());
    }
    let checksum = xxhash_rust::xxh3::xxh3_128(&file[36..]);
    file[20..36].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, file).unwrap();
    let all = node(&[]);
    let finding = &merge(&all, place.path())["findings"][0];
    assert_eq!(
        (text(&finding["id"]), Path::new(text(&finding["input"]))),
        (id, &*all.path(&format!("store/secrets/findings/{id}/{input}")))
    );
    all.call("run --node ../up --shared x").exits(2).says("a node's name is");
}

#[test]
fn a_node_outlasts_an_outage_and_catches_up() {
    let (root, own) = (tempfile::tempdir().unwrap(), node(&[]));
    let [place, away] = ["place", "away"].map(|name| root.path().join(name));
    run(&own, "a", &place);
    fs::rename(&place, &away).unwrap();
    own.write("seeds/secret", "the secret of 0");
    let words =
        format!("run --seeds seeds --node a --sync-every 50ms --shared {}", place.display());
    let alone = own.call(&format!("{words} --runs 100 --json")).exits(1).says("is out of reach");
    assert!(number(&alone.json()["shared"]["packs_unsent"]) > 0 && !place.exists());
    let mut running = Running::start(&own, &words);
    running.await_line("is out of reach");
    fs::rename(&away, &place).unwrap();
    running.await_line("is in reach again");
    running.kill();
    assert_eq!(each(&merge(&node(&[]), &place)["findings"], "oracle"), ["not 0"]);
    // The shared folder is emptied, and then used by another node.
    fs::remove_dir_all(place.join("secrets")).unwrap();
    run(&node(&[]), "b", &place);
    own.call(&format!("{words} --runs 0")).exits(1).says("has lost this node's packs");
    let again = node(&[]);
    assert_eq!(each(&merge(&again, &place)["findings"], "oracle"), ["not 0"]);
    assert!(own.corpus().iter().filter(|it| again.corpus().contains(it)).count() > 1);
    own.call("run --runs 0 --exit-zero --sync-every 10ms --shared seeds/secret/x")
        .exits(2)
        .says("did not get");
    own.call("merge --shared nowhere").exits(2).says("nowhere is out of reach");
}

#[test]
fn nodes_of_different_builds_give_one_finding_that_the_next_run_checks() {
    let place = tempfile::tempdir().unwrap();
    let [buggy, fixed] =
        ["demo", "demo-fixed"].map(|name| Campaign::new(harnesses().join(name), "jaro"));
    let words = format!("run --runs 300000 --seed 1 --shared {}", place.path().display());
    buggy.call(&format!("{words} --node old")).exits(1);
    assert!(number(&fixed.json(&format!("{words} --node new"), 0)["shared"]["imported"]) > 0);
    let all = Campaign::new(harnesses().join("demo-fixed"), "jaro");
    let merged = merge(&all, place.path());
    assert_eq!(
        (&merged["builds"], each(&merged["findings"], "oracle")),
        (&2.into(), vec!["symmetric"])
    );
    all.call("run --runs 0").exits(0).says("no longer fails");
    assert_eq!(merge(&all, place.path())["findings"], json!([]));
}

#[test]
fn a_bundle_runs_with_no_toolchain_and_is_named_by_its_scheduler() {
    let campaign = node(&[]);
    campaign.write("corpus/secrets/seed", "BLUE HERONS WADE 9");
    campaign.call("build --out bundle --timeout 2s").exits(0);
    fs::rename(campaign.path("bundle"), campaign.path("moved")).unwrap();
    let seeds = [
        ("SLURM_ARRAY_TASK_ID", "7"),
        ("JOB_COMPLETION_INDEX", "8"),
        ("JOB_COMPLETION_INDEX", "7"),
    ]
    .map(|(variable, name)| {
        let mut command = Command::new(campaign.path("moved/cargo-oraclefuzz"));
        command
            .env_clear()
            .env("PATH", "/nonexistent")
            .env(variable, name)
            .current_dir(&campaign.work);
        command.args(
            "run secrets --fuzz-dir moved --shared place --runs 1000 --json --work-dir".split(' '),
        );
        let ran = Done::of(command.arg(variable.to_owned() + name)).exits(1).json();
        assert_eq!(
            (text(&ran["shared"]["node"]), each(&ran["findings"], "oracle")),
            (name, vec!["not 2"])
        );
        number(&ran["seed"])
    });
    assert!(seeds[0] != seeds[1] && seeds[0] == seeds[2]);
    campaign.call("build --out corpus").exits(2).says("not a bundle's");
}

#[test]
fn packs_of_the_first_format_are_merged() {
    let place =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/campaign/tests/golden/shared-v1");
    let merged = merge(&node(&[]), &place);
    assert_eq!(
        (&merged["skipped"], each(&merged["findings"], "oracle")),
        (&json!([]), vec!["not 0"])
    );
    assert_eq!(merged["executions"], 100);
}
