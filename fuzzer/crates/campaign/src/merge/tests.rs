//! Tests the rules of a merge, on packs that are written to a temporary folder.

use std::fs;

use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::fuzz_package::Project;
use oraclefuzz_store::database::{Counts, Finding, Shift};
use oraclefuzz_trace::dataset::Origin;
use oraclefuzz_trace::{Label, PerLabel};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// A shared folder, and a target whose store the folder's packs are merged into.
struct Cluster {
    folder: TempDir,
    target: Target,
}

impl Cluster {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // A C harness makes a fuzz package that opens without cargo. It is never built.
        let harness = "int LLVMFuzzerTestOneInput(const char *data, long size) { return 0; }\n";
        fs::write(folder.path().join("demo.c"), harness).unwrap();
        let target = Project::open(Some(folder.path())).unwrap().target("demo", None).unwrap();
        Self { folder, target }
    }

    fn write(&self, pack: &Pack, bytes: &[u8]) {
        let name = PackName { shift: pack.shift.id, number: pack.number, has_inputs: false };
        let path = self.folder.path().join(format!("shared/demo/{}/{name}", pack.shift.node));
        write_whole(&path, bytes, Durability::Kill).unwrap();
    }

    /// Adds `packs` to the shared folder, and merges all that is there.
    fn merge(&self, packs: &[Pack]) -> (Merged, Store) {
        packs.iter().for_each(|pack| self.write(pack, &pack.encode().unwrap()));
        let place = Place::parse(self.folder.path().join("shared").to_str().unwrap(), "demo");
        merge(&self.target, &place.unwrap(), |_, _| {}).unwrap()
    }

    /// Merges like `merge`, and returns all that the store and the corpus then hold.
    fn contents_after(&self, packs: &[Pack]) -> Value {
        let (_, store) = self.merge(packs);
        let findings = store.findings().unwrap();
        let samples = findings.iter().map(|finding| {
            let listed = store.finding_samples(&finding.id).unwrap();
            Vec::from_iter(listed.iter().map(|it| store.read_sample(&finding.id, &it.input_id)))
        });
        let corpus = self.target.corpus_files().unwrap();
        json!({
            "summary": store.summary().unwrap(),
            "samples": Vec::from_iter(samples),
            "findings": findings,
            "fair sample": store.drawn(Label::Pass).unwrap(),
            "labels": store.labels().unwrap(),
            "corpus": BTreeSet::from_iter(corpus.iter().map(|path| fs::read(path).unwrap())),
        })
    }
}

/// Returns the one finding that all nodes meet, as first met by `input` after `seconds`.
fn finding(input: &[u8], seconds: u64) -> Finding {
    let failure = json!({"kind": "oracle", "oracle": "sorted", "key": "", "evidence": []});
    let record = json!({
        "id": "00000000", "failure": failure, "input_id": input_id(input), "hits": 0,
        "found_after_seconds": seconds, "fixed": false, "outputs": [], "printed": "",
        "replays": 5, "reproduced": 5,
    });
    serde_json::from_value(record).unwrap()
}

/// Returns a pack of a shift that has so far made `runs` passing runs, and met the finding `hits`
/// times. It has a corpus entry, a failing input and a drawn input of its own, and a vote.
fn pack(node: &str, shift: u64, number: u32, runs: u64, hits: u64) -> Pack {
    let input = |purpose| format!("{purpose} {shift} {number}").into_bytes();
    let finding = finding(&input("failing"), 10 * shift + u64::from(number));
    let counts = Counts {
        milliseconds: 10 * runs,
        executions: runs + hits,
        edges: runs / 10,
        runs: PerLabel { pass: runs, fail: hits, unknown: 0 },
        hits: [(finding.failure.signature(), hits)].into(),
        sample_limits: Summary::default().sample_limits,
        sample_size: 100,
        ..Counts::default()
    };
    // Each node changes its mind after its first pack.
    let label = Some(if number == 1 { Label::Pass } else { Label::Fail });
    let vote =
        Vote { label, origin: Origin::Sample, outputs: None, store: shift, at: (shift, number) };
    let items = [
        Item::Corpus,
        Item::Finding(finding.into()),
        Item::Drawn(Label::Pass),
        Item::Labelled(vote),
    ];
    let shift = Shift {
        id: shift,
        node: node.to_owned(),
        started: shift,
        build: serde_json::from_value(json!("build")).unwrap(),
        other_build: None,
        setup: Setup::default(),
    };
    Pack {
        notes: None,
        shift,
        number,
        counts: Some(counts),
        items: items.map(|item| (item, 1)).into(),
        inputs: vec![input("corpus"), input("failing"), input("drawn"), b"labelled".to_vec()],
    }
}

/// Returns two packs of each of two nodes. Together they have made 370 passing runs and 12 hits.
fn packs() -> [Pack; 4] {
    [
        pack("a", 1, 1, 100, 2),
        pack("a", 1, 2, 300, 5),
        pack("b", 2, 1, 40, 1),
        pack("b", 2, 2, 70, 7),
    ]
}

/// Returns the store's number of passing runs, and the hits of each of its findings.
fn totals(store: &Store) -> (u64, Vec<u64>) {
    let hits = store.findings().unwrap().iter().map(|it| it.hits).collect();
    (store.summary().unwrap().runs.pass, hits)
}

#[test]
fn a_merge_unites_the_inputs_and_sums_the_latest_counts_of_each_shift() {
    let cluster = Cluster::new();
    let (merged, store) = cluster.merge(&packs());
    assert_eq!((merged.packs, merged.builds, merged.nodes), (4, 1, vec!["a".into(), "b".into()]));
    assert_eq!(totals(&store), (370, vec![12]));
    let finding = store.findings().unwrap().remove(0);
    assert_eq!(finding.input_id, input_id(b"failing 1 1"), "the earliest record is kept");
    assert_eq!(store.finding_samples(&finding.id).unwrap().len(), 4);
    assert_eq!(store.drawn(Label::Pass).unwrap().len(), 4);
    assert_eq!(cluster.target.corpus_files().unwrap().len(), 8);
    assert_eq!(store.labels().unwrap()[&input_id(b"labelled")].label, Some(Label::Fail));
}

#[test]
fn merging_again_reads_no_pack_and_changes_nothing() {
    let cluster = Cluster::new();
    let once = cluster.contents_after(&packs());
    assert_eq!(cluster.merge(&[]).0.packs, 0);
    assert_eq!(cluster.contents_after(&[]), once);
}

#[test]
fn packs_that_are_merged_one_by_one_give_the_same_store_in_any_order() {
    let packs = packs();
    let at_once = Cluster::new().contents_after(&packs);
    let sequences = (0..256).map(|digits| [0, 2, 4, 6].map(|shift| digits >> shift & 3_usize));
    for order in sequences.filter(|order| BTreeSet::from(*order).len() == 4) {
        let cluster = Cluster::new();
        let [.., last] = order.map(|at| cluster.contents_after(&packs[at..=at]));
        assert_eq!(last, at_once, "in the order {order:?}");
    }
}

#[test]
fn a_node_that_starts_again_adds_to_its_counts() {
    let cluster = Cluster::new();
    cluster.merge(&packs());
    assert_eq!(totals(&cluster.merge(&[pack("a", 3, 1, 30, 1)]).1), (400, vec![13]));
}

#[test]
fn a_shift_that_ran_in_the_store_itself_is_not_counted() {
    let cluster = Cluster::new();
    Store::open_to_write(&cluster.target.store_folder()).unwrap().note_own_shift(1).unwrap();
    let (merged, store) = cluster.merge(&packs());
    assert_eq!((merged.packs, totals(&store)), (2, (70, vec![7])));
}

#[test]
fn a_pack_that_is_copied_to_another_node_is_not_counted() {
    let cluster = Cluster::new();
    cluster.write(&pack("copy", 9, 2, 0, 0), &packs()[1].encode().unwrap());
    let (merged, store) = cluster.merge(&packs());
    assert_eq!((merged.skipped.len(), totals(&store)), (1, (370, vec![12])));
}

#[test]
fn a_torn_pack_is_counted_once_when_it_is_whole() {
    let (cluster, [whole @ .., last]) = (Cluster::new(), packs());
    cluster.write(&last, &last.encode().unwrap()[..50]);
    let (merged, store) = cluster.merge(&whole);
    assert_eq!((merged.skipped.len(), totals(&store)), (1, (340, vec![6])));
    drop(store);
    assert_eq!(cluster.contents_after(&[last]), Cluster::new().contents_after(&packs()));
}
