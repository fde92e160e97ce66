//! `review`: asks a person to label the runs that teach a model most.

mod dialogue;

use std::time::SystemTime;

use anyhow::{Context, Result};
use oraclefuzz_analysis::model_files::{check_model_path, save_model};
use oraclefuzz_analysis::review::Review;
use oraclefuzz_base::display::{count, counted, quote, show_path};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::last_run::{build_as_last_run, open_store};
use oraclefuzz_trace::Label;

use self::dialogue::Dialogue;
use super::{Answer, say_each};
use crate::console::say;
use crate::json::rule::Rule;
use crate::{cli, json, views};

pub fn review(target: &Target, options: &cli::Review) -> Result<Answer> {
    options.out.iter().try_for_each(|path| check_model_path(path))?;
    let (store, built) = (open_store(target)?, build_as_last_run(target, &options.tracing.setup)?);
    let mut review =
        Review::open(target, &built, &store, &options.choosing.options(&options.tracing))?;
    let start = SystemTime::now();
    let answered = Dialogue::new(&mut review, &store, !options.no_shrinking).hold()?;
    let (counts, rule, finding, is_settled) =
        (review.counts(), review.rule()?, review.finding()?, review.plateau().is_some());
    let model = review.into_model();
    say(format_args!(
        "\nYou labelled {}. The campaign has {} labelled as passing and {} as failing.",
        counted(answered.len() as u64, "run"),
        count(counts.pass),
        count(counts.fail)
    ));
    say_each(model.as_ref().and_then(|model| views::model::weights(model, start)));
    say_each(rule.as_ref().map(|it| {
        format!("{}\nFor a `check!`: {}", views::rule::in_words(it), target.command("rule", &[]))
    }));
    let has_failed = answered.iter().any(|it| it.label == Label::Fail);
    say_each(views::review::finding(target, finding.as_ref(), has_failed));
    if let Some(path) = &options.out {
        let model = model.context("any labels are saved, but there is no model to save until one run passes and one fails")?;
        save_model(&model, path)?;
        say(format_args!(
            "\nSaved the model as {}. To fuzz with it: {} --model {}",
            show_path(path),
            target.command("run", &[]),
            quote(&path.to_string_lossy())
        ));
    } else if model.is_some() {
        say("\nWith --out FILE, `review` saves this model.");
    }
    Ok(Answer::clean(&json::review::Review {
        answered,
        counts: json::review::Counts { pass: counts.pass, fail: counts.fail },
        finding: finding.map(|it| it.id),
        rule: rule.as_ref().map(Rule::new),
        is_settled,
    }))
}
