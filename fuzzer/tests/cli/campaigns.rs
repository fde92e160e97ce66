//! Stopping and resuming.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::{fs, thread};

use crate::tool::*;

/// Starts a campaign that has no end, and returns when it has printed the finding `deep`.
fn start(campaign: &Campaign) -> Child {
    let mut command = campaign.command("run --seed 1 --json");
    let mut child =
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    assert!(stderr.by_ref().lines().any(|line| line.unwrap().contains("\"deep\" failed")));
    thread::spawn(move || stderr.lines().count());
    child
}

fn signal(id: i32, signal: i32) {
    // SAFETY: this only sends a signal, to a process that this test started.
    assert_eq!(unsafe { libc::kill(id, signal) }, 0);
}

fn workers(supervisor: &Child) -> Vec<String> {
    let children =
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", supervisor.id())).unwrap();
    children.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn ctrl_c_loses_nothing_and_a_second_run_resumes() {
    let campaign = Campaign::puzzle("layers");
    let child = start(&campaign);
    // A terminal signals the whole group.
    signal(-(child.id() as i32), libc::SIGINT);
    let first = Done::from(child.wait_with_output().unwrap()).exits(1).json();
    assert_eq!(campaign.json("findings", 0)["findings"], first["findings"]);
    assert_eq!(find(&first["findings"], "oracle", "always")["hits"], first["executions"]);

    let corpus = campaign.corpus();
    let second = campaign.json("run --runs 0", 1);
    assert_eq!(each(&second["findings"], "id"), each(&first["findings"], "id"));
    assert_eq!(second["edges"], first["edges"]);
    let hits = number(&find(&second["findings"], "oracle", "always")["hits"]);
    assert_eq!(hits, number(&first["executions"]) + number(&second["executions"]));
    assert!(corpus.iter().all(|input| campaign.corpus().contains(input)));
}

#[test]
fn a_killed_supervisor_leaves_its_findings_and_no_worker() {
    let campaign = Campaign::puzzle("layers");
    let mut child = start(&campaign);
    let [worker] = &workers(&child)[..] else { panic!("one worker was expected") };
    child.kill().unwrap();
    child.wait().unwrap();
    let is_running = || {
        fs::read_to_string(format!("/proc/{worker}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    assert!((0..1000).any(|_| {
        thread::sleep(std::time::Duration::from_millis(10));
        !is_running()
    }));
    assert_eq!(
        each(&campaign.json("findings", 0)["findings"], "oracle"),
        ["always", "deep", "shallow"]
    );
    campaign.json("run --runs 1000", 1);
}

#[test]
fn a_running_campaign_can_be_read_but_not_run_twice() {
    let campaign = Campaign::puzzle("layers");
    let child = start(&campaign);
    let (findings, export, second) = (
        campaign.call("findings"),
        campaign.call("export --out data"),
        campaign.call("run --runs 1"),
    );
    signal(child.id() as i32, libc::SIGTERM);
    Done::from(child.wait_with_output().unwrap()).exits(1);
    findings.exits(0).says("\"deep\" failed");
    export.exits(0);
    second.exits(2).says("another campaign is running");
}

#[test]
fn a_users_files_in_the_corpus_stay_as_they_are() {
    let campaign = Campaign::puzzle("arms");
    campaign.write("corpus/arms/mine.txt", "abc abc abc, and much that could be trimmed");
    campaign.json("run --seed 1 --runs 20000", 0);
    assert!(
        fs::read_to_string(campaign.path("corpus/arms/mine.txt")).unwrap().ends_with("trimmed")
    );
    assert_eq!(
        campaign
            .corpus()
            .iter()
            .filter(
                |input| input.ends_with(b"could be trimmed") && input.starts_with(b"abc abc abc,")
            )
            .count(),
        1
    );
}

/// `tests/golden/store-v1.sql` is a dump of a store as the first release wrote it.
#[test]
fn a_store_of_the_first_format_opens_whole() {
    let campaign = Campaign::puzzle("layers");
    campaign.write("store/layers/findings/6697908e/fcee7e4bd27999dff004c09c6d77a5c7", "shallow");
    let database = rusqlite::Connection::open(campaign.path("store/layers/campaign.db")).unwrap();
    database.execute_batch(include_str!("../golden/store-v1.sql")).unwrap();
    let stored = &campaign.json("findings", 0)["findings"][0];
    assert_eq!((text(&stored["id"]), number(&stored["hits"])), ("6697908e", 1234));
    assert_eq!(stored["evidence"]["message"], "after 7 bytes");
    assert_eq!(campaign.json("export --out data --origin sample", 0)["rows"], 1);
    let run = campaign.json("run --runs 0", 1);
    assert_eq!(find(&run["findings"], "oracle", "shallow")["id"], "6697908e");
}
