//! `bisect`: finds the first commit or release in which a cause fails.

use std::slice;

use anyhow::{Result, bail, ensure};
use oraclefuzz_analysis::bisect::Bisector;
use oraclefuzz_analysis::triage::context::TriageContext;
use oraclefuzz_base::deadline::{Cancelled, Deadline};
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::build::History;
use oraclefuzz_project::fuzz_package::Target;

use super::Answer;
use crate::console::say;
use crate::json::bisect::Bisect;
use crate::{cli, views};

pub fn bisect(target: &Target, options: &cli::Bisect) -> Result<Answer> {
    target.needs_sources()?;
    ensure!(
        target.native_harness().is_none(),
        "`bisect` needs a Rust harness; for C and C++, give `git bisect run` a `replay` of the input that `show` names"
    );
    ensure!(
        target.test().is_none(),
        "`bisect` needs a harness; for a property test, give `git bisect run` a `replay` of the input that `show` names"
    );
    let ids = slice::from_ref(&options.item.id);
    let mut context = TriageContext::open(target, &options.setup, ids)?;
    let deadline = Deadline::on_signals()?;
    let history = History::since(&target.project, &options.good, &deadline)?;
    ensure!(!context.triage(ids, None)?.was_cut, Cancelled);
    let TriageContext { store, built, known, .. } = &context;
    let (finding, cause) = known.find_cause(&options.item.id)?;
    if let Some(doubt) = known.doubt(finding, Some(cause)) {
        bail!("{} is {doubt}", cause.id);
    }
    let mut bisector = Bisector::new((target, built, store), cause, &history, &deadline)?;
    let result = bisector.bisect()?;
    let reranked = bisector.reranked(&result).and_then(|cause| {
        cause.iter().try_for_each(|it| store.put_explanation(it, &deadline))?;
        Ok(cause)
    });
    let reranked = reranked.unwrap_or_else(|error| {
        warn(format_args!("the suspect lines keep their order: {error:#}"));
        None
    });
    say(views::bisect::result(&result, &history, reranked.as_ref()));
    history.gaps().into_iter().for_each(say);
    Ok(Answer::clean(&Bisect::new(&cause.id, &result)))
}
