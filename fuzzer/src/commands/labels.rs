//! `labels`: counts a person's labels, sends runs out to a spreadsheet, and takes their labels back.

mod spreadsheet;

use anyhow::Result;
use oraclefuzz_base::atomic_write::prepare_out;
use oraclefuzz_base::display::count;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::last_run::open_store;
use oraclefuzz_trace::Label;

use super::{Answer, say_each};
use crate::console::say;
use crate::json::labels::Labels;
use crate::{cli, views};

pub fn labels(target: &Target, options: &cli::Labels) -> Result<Answer> {
    let (from, out) = (options.from.as_deref(), options.out.as_deref());
    let replaces = out.map(prepare_out).transpose()? == Some(true);
    let store = open_store(target)?;
    let changed =
        from.map(|path| spreadsheet::take_labels(target, &store, options, path)).transpose()?;
    let written = out
        .map(|path| spreadsheet::send_runs(target, &store, options, path, replaces))
        .transpose()?;
    let object = Labels::new(&store.labels()?, changed, written);
    let [pass, fail] = [Label::Pass, Label::Fail]
        .map(|label| count(object.labels.iter().filter(|it| it.label == label).count() as u64));
    say(format_args!(
        "The campaign has {pass} labelled by a person as passing, and {fail} as failing."
    ));
    say_each(views::labels::conflicts(target, &object.conflicts));
    Ok(Answer::clean(&object))
}
