//! Writes runs to a CSV file for a person to label, and takes the labels from such a file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_analysis::review::Review;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::{count, counted, quote, show_path};
use oraclefuzz_base::formats::labels::{self, Said};
use oraclefuzz_base::input_files::read_up_to;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::replayer::Replayer;
use oraclefuzz_store::campaign_inputs;
use oraclefuzz_store::confirmed::{self, Confirmed};
use oraclefuzz_store::database::{Labelled, Store};
use oraclefuzz_store::last_run::build_as_last_run;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::input_id;

use crate::commands::say_each;
use crate::console::say;
use crate::{cli, views};

/// The most bytes that are read of a file of labels.
const MAX_FILE: usize = 256 << 20;

fn read(path: &Path) -> Result<BTreeMap<String, Said>> {
    labels::parse(&read_up_to(path, MAX_FILE)?)
        .with_context(|| format!("cannot take labels from {}", show_path(path)))
}

/// Returns whether a file's label tells the store something that the store does not know yet.
fn is_news(said: Said, stored: Option<&Labelled>) -> bool {
    // A run whose outputs have changed since it was labelled is sent out with a blank label. So a
    // label for a run that was sent out is news, even if it is the same as before.
    let is_asked = stored.is_some_and(|it| it.sent.is_some()) && said.label != Label::Unknown;
    is_asked || stored.and_then(|it| it.label).unwrap_or(Label::Unknown) != said.label
}

/// Stores all of a file's labels, or none if the file names a run that the campaign lacks. Returns
/// how many labels were new or different.
pub fn take_labels(
    target: &Target,
    store: &Store,
    options: &cli::Labels,
    path: &Path,
) -> Result<usize> {
    let (said, mut known) = (read(path)?, store.labels()?);
    // The file may name runs that were never sent out, by their ids in a dataset. Those runs are
    // looked for among all the campaign's inputs.
    if said.keys().any(|id| !known.contains_key(id)) {
        for candidate in campaign_inputs::of(target, Some(store))? {
            let Some(input) = candidate.read().filter(|input| said.contains_key(&input_id(input)))
            else {
                continue;
            };
            let fresh = || Labelled::blank(&input, candidate.origin);
            known.entry(input_id(&input)).or_insert_with(fresh);
        }
    }
    if let Some((id, Said { line, .. })) =
        said.iter().filter(|(id, _)| !known.contains_key(*id)).min_by_key(|it| it.1.line)
    {
        bail!(
            "{}, line {line}: this campaign of {} has no run {id}, so no label was taken",
            show_path(path),
            target.name
        );
    }
    let news = said.iter().filter(|(id, said)| is_news(**said, known.get(*id)));
    let relabel = |(id, said): (&String, &Said)| {
        known[id]
            .relabelled(Some(said.label).filter(|it| *it != Label::Unknown), known[id].sent.clone())
    };
    let changed = Vec::from_iter(news.map(relabel));
    let had_finding = !Confirmed::load(store)?.inputs().is_empty();
    store.put_labels(&changed)?;
    say(format_args!(
        "Read {} from {}, of which {} changed.",
        counted(said.len() as u64, "label"),
        show_path(path),
        count(changed.len() as u64)
    ));
    let suspects = store.suspects()?;
    let is_confirmed =
        |id: &String| options.confirm || suspects.iter().any(|it| it.input_id == *id);
    let added = Vec::from_iter(
        said.iter()
            .filter(|(id, it)| it.label == Label::Fail && is_confirmed(id))
            .map(|(id, _)| id.clone()),
    );
    if had_finding || !added.is_empty() {
        let built = build_as_last_run(target, &options.tracing.setup)?;
        let finding =
            confirmed::update(store, &mut Replayer::start(&built)?, &built.setup, &added)?;
        let news = finding.filter(|it| it.fixed || !added.is_empty());
        say_each(views::review::finding(target, news.as_ref(), !added.is_empty()));
    }
    if added.is_empty() && changed.iter().any(|it| it.label == Some(Label::Fail)) {
        say("With --confirm, the failing runs also become a finding.");
    }
    Ok(changed.len())
}

/// Writes the most informative runs to `path`, and then those that have a label. Returns the number
/// of rows.
///
/// `replaces` tells whether the file has contents already. Such a file is replaced only if the
/// store has all of its labels.
pub fn send_runs(
    target: &Target,
    store: &Store,
    options: &cli::Labels,
    path: &Path,
    replaces: bool,
) -> Result<usize> {
    let take_command =
        format!("{} --from {}", target.command("labels", &[]), quote(&path.to_string_lossy()));
    if replaces {
        let (name, stored) = (show_path(path), store.labels()?);
        let said =
            read(path).with_context(|| format!("{name} is there already; name another file"))?;
        let is_all_stored = said.iter().all(|(id, said)| !is_news(*said, stored.get(id)));
        ensure!(
            is_all_stored,
            "{name} holds labels that the campaign lacks; name another file, or first do: {take_command}"
        );
    }
    let built = build_as_last_run(target, &options.tracing.setup)?;
    let mut review =
        Review::open(target, &built, store, &options.choosing.options(&options.tracing))?;
    let wanted = review.next(options.size);
    // The inputs are stored with the labels, because the campaign may drop an input before its
    // label comes back.
    let asked = wanted
        .iter()
        .map(|&at| &review.entries[at])
        .map(|it| Labelled { sent: it.outputs.clone(), ..it.record.clone() });
    store.put_sent(&Vec::from_iter(asked))?;
    let labelled = (0..review.entries.len())
        .filter(|at| review.entries[*at].record.label.is_some() && !wanted.contains(at));
    let mut rows = Vec::new();
    for at in Vec::from_iter(wanted.iter().copied().chain(labelled)) {
        let (card, entry) = (review.card(at)?, &review.entries[at]);
        rows.push((
            input_id(&entry.record.input),
            entry.record.label.filter(|_| !entry.is_stale),
            views::review::cells(&card, entry),
        ));
    }
    let file = labels::print(&views::review::COLUMNS, &rows)?;
    write_whole(path, &file, Durability::PowerCut)?;
    say(format_args!(
        "Wrote {} to {}, the most informative first. Put pass or fail in the column `label`, and then: {take_command}",
        counted(rows.len() as u64, "run"),
        show_path(path)
    ));
    Ok(rows.len())
}
