//! Tests that each write lands where it was meant to, and loses nothing that was there.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use oraclefuzz_trace::dataset::{Encoding, Reader, Writer};
use serde_json::{Value, json};

use crate::learning::learn;
use crate::packages::Crate;
use crate::tool::*;

/// Returns a campaign with a small dataset in the folder `data`.
fn with_small_dataset() -> Campaign {
    let campaign = Campaign::puzzle("learnable");
    campaign.json("run --seed 1 --runs 3000 --sample 30", 1);
    campaign.json("export --out data", 0);
    campaign
}

/// Starts all of `commands` before it waits for any.
fn at_once(commands: impl IntoIterator<Item = Command>) -> Vec<Done> {
    let start = |mut it: Command| it.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let running = Vec::from_iter(commands.into_iter().map(start));
    running.into_iter().map(|it| it.wait_with_output().unwrap().into()).collect()
}

/// Runs the shell `script` in the work folder, in a mount namespace of its own. In the script,
/// `of VERB FLAGS` calls the tool.
fn with_own_mounts(campaign: &Campaign, script: &str) -> Done {
    let (inner, mut command) = (campaign.command("verb"), Command::new("unshare"));
    let words = Vec::from_iter(inner.get_args().map(|it| it.to_str().unwrap()));
    let tool = shlex::try_quote(inner.get_program().to_str().unwrap()).unwrap();
    let (target, flags) = (words[1], shlex::try_join(words[2..].iter().copied()).unwrap());
    let script =
        format!("of() {{ verb=$1; shift; {tool} $verb {target} \"$@\" {flags}; }}\n{script}");
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Done::of(command.args(["-rm", "sh", "-ec", &script]).current_dir(&campaign.work))
}

#[test]
fn out_is_written_through_a_link_and_to_standard_output() {
    let campaign = with_small_dataset();
    for (link, real) in [("model", "kept/model"), ("runs.csv", "kept/runs.csv"), ("linked", "data")]
    {
        symlink(real, campaign.path(link)).unwrap();
    }
    campaign.call("export --out linked --format parquet").exits(0);
    learn(&campaign, "train data --out model").exits(0);
    campaign.call("labels --out runs.csv --size 3 --no-mutants").exits(0);
    assert!(["model", "runs.csv", "linked"].iter().all(|it| campaign.path(it).is_symlink()));
    assert!(campaign.path("data/traces.parquet").exists());

    let mut train = tool();
    train.current_dir(&campaign.work).args(["train", "data", "--out", "/dev/stdout"]);
    let model = fs::read(campaign.path("kept/model")).unwrap();
    assert!(train.output().unwrap().stdout == model);
    Done::of(train.stdout(fs::File::create(campaign.path("redirected")).unwrap())).exits(0);
    assert!(fs::read(campaign.path("redirected")).unwrap() == model);
}

#[test]
fn commands_that_edit_one_file_at_once_lose_nothing() {
    let made = Crate::new("crowded");
    let harness = "oraclefuzz::target!(|n: u8| oraclefuzz::check!(\"odd\", oraclefuzz::Judgement::keyed(n > 7, n)));";
    made.write("fuzz/fuzz_targets/crowded.rs", harness);
    let found = made.call("run crowded --seed 1 --runs 5000 --json").exits(1).json();
    let ids = each(&found["findings"], "id");
    assert_eq!(ids.len(), 8);
    let command = |words: String| {
        let mut command = tool();
        command.current_dir(made.path("")).args(words.split(' '));
        command
    };
    let suppress = ids[..4].iter().map(|id| format!("suppress crowded {id}"));
    let mark = ids[4..].iter().map(|id| format!("mark crowded {id} expected"));
    let add = (0..4).flat_map(|nth| [format!("add rust{nth}"), format!("add c{nth} --lang c")]);
    for done in at_once(suppress.chain(mark).chain(add).map(command)) {
        done.exits(0);
    }
    assert_eq!(made.read("fuzz/suppressions/crowded.toml").matches("[[suppress]]").count(), 8);
    assert_eq!(made.read("fuzz/Cargo.toml").matches("[[bin]]").count(), 5);
    assert_eq!(made.read("fuzz/oraclefuzz.toml").matches("[targets.").count(), 4);

    let twins = at_once(["add twin"; 3].map(|words| command(words.to_owned())));
    assert_eq!(twins.iter().filter(|done| done.status == 0).count(), 1);
}

#[test]
fn an_export_loses_no_file_of_the_users_and_a_second_is_refused() {
    let campaign = with_small_dataset();
    let users = ["data/README", "data/notes/monday.txt", "data/labels.npy"];
    users.iter().for_each(|path| campaign.write(path, "mine"));
    let first = Writer::create(&campaign.path("data"), Encoding::Jsonl).unwrap();
    campaign.call("export --out data").exits(2).says("another export is writing to data");
    drop(first);
    campaign.call("export --out data --matrix bc1").exits(2).says("labels.npy is not part of");
    let older = Reader::open(&campaign.path("data")).unwrap();
    assert_eq!(older.rows().unwrap().count() as u64, older.manifest.rows);

    campaign.call("export --out data --part-rows 50").exits(0);
    assert!(older.places().unwrap_err().to_string().contains("was replaced"));
    campaign.write("data/traces.parquet/README", "mine");
    campaign.call("export --out data").exits(2).says("README is not part of");
    assert!(users.iter().all(|path| fs::read(campaign.path(path)).unwrap() == b"mine"));
    assert!(!campaign.path("data/traces.jsonl").exists());
}

#[test]
fn tracing_a_dataset_again_keeps_what_a_user_added_in_every_format() {
    let campaign = with_small_dataset();
    let mut rows = json_lines(&campaign.path("data/traces.jsonl"));
    for (nth, row) in rows.iter_mut().enumerate() {
        let added = json!({ "my note": format!("é {nth}"), "round": nth, "score": 0.5, "is_seen": nth > 3 });
        row.as_object_mut().unwrap().extend(added.as_object().unwrap().clone());
        row["label_source"] = ["alice", "oracle"][nth % 2].into();
    }
    rows[0]["score"] = Value::Null;
    campaign
        .write("data/traces.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    for (file, end, added) in
        [("manifest.json", "\"rows\"", "\"owner\":7,"), ("edges.jsonl", "\"line\"", "\"hot\":1,")]
    {
        let text = fs::read_to_string(campaign.path("data").join(file)).unwrap();
        campaign.write(&format!("data/{file}"), text.replacen(end, &format!("{added}{end}"), 1));
    }
    campaign.call("export --from data --out data").exits(0).says("without your fields [\"hot\"]");
    for format in ["--format parquet", "--part-rows 7", "--format jsonl"] {
        campaign.call(&format!("export --from data --out data {format}")).exits(0);
    }
    assert_eq!(json_lines(&campaign.path("data/traces.jsonl")), rows);
    assert!(
        fs::read_to_string(campaign.path("data/manifest.json")).unwrap().contains("\"owner\": 7")
    );
}

#[test]
#[ignore = "needs Python with pyarrow"]
fn partitioned_parquet_is_read_or_refused_with_the_cause() {
    let campaign = with_small_dataset();
    campaign.json("export --out data --format parquet", 0);
    let rows = || {
        let rows = Reader::open(&campaign.path("data"))?.rows()?;
        let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
        rows.sort_by(|a, b| a.id.cmp(&b.id));
        Ok::<_, oraclefuzz_trace::Error>(rows)
    };
    let whole = rows().unwrap();
    fs::rename(campaign.path("data/traces.parquet"), campaign.path("whole.parquet")).unwrap();
    let partition = |flavor: &str| {
        let script = format!(
            "import pyarrow.dataset as ds, shutil\n\
             shutil.rmtree('data/traces.parquet', ignore_errors=True)\n\
             ds.write_dataset(ds.dataset('whole.parquet'), 'data/traces.parquet', format='parquet', \
             partitioning=['label', 'cut_short', 'origin'], partitioning_flavor={flavor})"
        );
        Done::of(Command::new("python3").current_dir(&campaign.work).args(["-c", &script]))
            .exits(0);
    };
    partition("'hive'");
    assert!(rows().unwrap() == whole);
    partition("None");
    assert!(rows().unwrap_err().to_string().contains("into folders such as label=fail"));
}

#[test]
#[ignore = "needs `unshare`, to mount a small disk of its own"]
fn cmin_makes_room_on_a_full_disk_and_export_replaces_a_mount_point() {
    let campaign = Campaign::puzzle("arms");
    let script = r#"mount -t tmpfs -o size=4m none "$PWD"; cd "$PWD"; mkdir seeds data
        for len in $(seq 20); do yes | head -c $len >seeds/$len; done
        of run --runs 0 --seeds seeds >&2
        mount -t tmpfs none data; of export --out data >&2; of export --out data --format parquet >&2
        test "$(ls -A data | grep -c 'jsonl\|^\.')" = 0
        printf '+%032d\n+00' 0 >>store/arms/written.log; yes >filler || true
        of cmin --json; ! grep -q '+00000000' store/arms/written.log"#;
    assert!(number(&with_own_mounts(&campaign, script).exits(0).json()["removed"]) > 0);
}

#[test]
#[ignore = "needs `unshare`, to mount a folder read-only"]
fn a_triaged_store_is_shown_and_reported_though_it_is_read_only() {
    // The test uses a bundle, which has a file of suppressions of its own, and which no other test
    // can cause to be built again.
    let built = Campaign::puzzle("learnable");
    built.call("build --out bundle").exits(0);
    let campaign = Campaign::new(built.path("bundle"), "learnable");
    campaign.json("run --seed 1 --runs 3000", 1);
    let finding = campaign.json("triage --no-experiments", 0)["findings"][0].clone();
    let [id, cause] = [&finding["id"], &finding["causes"][0]["id"]].map(text);
    // A finding with a suppressed cause has its samples sorted into causes again at each call.
    campaign.json(&format!("suppress {cause}"), 0);
    let script = format!(
        "for it in store corpus; do mount --bind -o ro $it $it; done
        of report --out r.html >&2; of report --out r.sarif >&2
        if of mark {id} confirmed; then exit 9; fi; of show {id} --json"
    );
    let shown =
        with_own_mounts(&campaign, &script).exits(0).says("cannot save the campaign").json();
    assert_eq!(shown, campaign.json(&format!("show {id}"), 0));
}
