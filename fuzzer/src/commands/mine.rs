//! `mine`: proposes the checks that a harness lacks.

mod survivors;

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;
use std::{fs, slice};

use anyhow::{Result, bail, ensure};
use oraclefuzz_analysis::mine::{self, HarnessSource, Line, Mined, Pasted};
use oraclefuzz_analysis::score::Score;
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::deadline::Deadline;
use oraclefuzz_base::display::show_path;
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::notices::warn;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_campaign::short_campaign::Effort;
use oraclefuzz_project::build;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_runner::invariant::{Machine, Watched};
use oraclefuzz_store::last_run::last_setup;
use oraclefuzz_store::mined_invariants;

use self::survivors::Survivors;
use super::{Answer, say_each};
use crate::console::say;
use crate::json::mine::{Dropped, Forgotten, Invariant, Mine, Statement};
use crate::json::path_text;
use crate::report::machine;
use crate::{cli, views};

/// The time for fuzzing if neither `--time` nor `--runs` is given.
const DEFAULT_TIME: Duration = Duration::from_secs(30);
/// The most warnings about outputs that the harness's file does not name.
const MOST_UNNAMED: usize = 5;

pub fn mine(target: &Target, options: &cli::Mine) -> Result<Answer> {
    if options.forget {
        mined_invariants::save(target, &[])?;
        say(format_args!("Campaigns of {} watch no mined invariant now.", target.name));
        return Ok(Answer::clean(&Forgotten::default()));
    }
    let source = HarnessSource::read(target)?;
    options.out.as_deref().map(check_out).transpose()?;
    let draw = options.draw.as_deref().map(drawer).transpose()?;
    let setup = last_setup(target)?;
    let features = options.features.clone().or(setup.features.clone());
    let setup = Setup { against: None, sanitizer: Sanitizer::None, features, ..setup };
    let built = build::build(target, setup)?;
    let time = options.time.or(options.runs.is_none().then_some(DEFAULT_TIME));
    let effort = Effort { time, runs: options.runs, seed: options.seed };
    let mut mined = mine::mine(target, &built, &source, effort, &Deadline::on_signals()?)?;

    let scores = Score::all(target);
    let survivors = Survivors::of(&scores);
    mined.lines.sort_by_cached_key(|line| Reverse(survivors.killed_by(slice::from_ref(line))));
    let pasted = Pasted::new(&source, &mined.lines);
    let watched = |line: &Line| Watched {
        name: source.name_of(&line.invariant),
        invariant: line.invariant.clone(),
    };
    mined_invariants::save(target, &Vec::from_iter(mined.lines.iter().map(watched)))?;

    let object = describe(target, &source, &mined, &pasted, &survivors);
    show(target, &source, &mined, &pasted, &survivors, &object);
    if scores.iter().any(|score| score.header.build != built.library.id) {
        warn(
            "the harness or the subject has changed since the last `score`, by which these are ranked",
        );
    }
    if let Some(out) = &options.out {
        write_whole(out, pasted.text.as_bytes(), Durability::PowerCut)?;
        say(format_args!("Wrote the harness with these lines to {}.", show_path(out)));
    }
    let machines = mined
        .lines
        .iter()
        .filter_map(|it| Some((source.name_of(&it.invariant), it.invariant.claim.machine()?)));
    match (options.draw.as_ref().zip(draw), &Vec::from_iter(machines)[..]) {
        (None, []) => {}
        (None, _) => say("For a picture of the state machines, give --draw FILE.svg."),
        (Some((path, _)), []) => {
            warn(format_args!("no state machine was found, so {} is not written", show_path(path)))
        }
        (Some((path, draw)), machines) => {
            write_whole(path, draw(machines).as_bytes(), Durability::Kill)?;
            say(format_args!("Drew the state machines in {}.", show_path(path)));
        }
    }
    Ok(Answer::clean(&object))
}

/// Draws state machines, each of which comes with its name.
type Drawer = fn(&[(String, &Machine)]) -> String;

/// Checks that `--draw` can be written, and returns the function for its format.
fn drawer(path: &Path) -> Result<Drawer> {
    let drawer: Drawer =
        match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => machine::svg,
            Some("dot" | "gv") => machine::dot,
            _ => bail!("--draw writes SVG or Graphviz; name a file that ends in .svg or .dot"),
        };
    prepare_out(path).map(|_| drawer)
}

/// Checks that `--out` can be written, and that it would replace nothing but a harness.
fn check_out(out: &Path) -> Result<()> {
    if prepare_out(out)? {
        let is_harness = fs::read_to_string(out).is_ok_and(|it| it.contains("target!"));
        ensure!(
            is_harness,
            "{} is there already, and is no harness; name another file",
            show_path(out)
        );
    }
    Ok(())
}

/// Gathers the results as the object for `--json`.
fn describe<'a>(
    target: &'a Target,
    source: &'a HarnessSource,
    mined: &Mined,
    pasted: &'a Pasted,
    survivors: &Survivors<'_>,
) -> Mine<'a> {
    let invariants = mined.lines.iter().zip(&pasted.checks).map(|(line, checks)| {
        let sites = checks.iter().map(|it| Statement { code: &it.code, after_line: it.after_line });
        let kills = survivors.killed_by(slice::from_ref(line));
        Invariant::new(
            source.name_of(&line.invariant),
            sites.collect(),
            kills,
            line.invariant.claim.machine(),
        )
    });
    let copies =
        pasted.copies.iter().map(|it| Statement { code: &it.code, after_line: it.after_line });
    let dropped =
        mined.dropped.iter().map(|(it, &reason)| Dropped { name: source.name_of(it), reason });
    let unconstrained = source.unconstrained.iter().filter(|it| mined.outputs.contains(*it));
    Mine {
        target: &target.name,
        harness: path_text(&source.path),
        invariants: invariants.collect(),
        copies: copies.collect(),
        kills: survivors.killed_by(&mined.lines),
        dropped: dropped.collect(),
        unconstrained: unconstrained.map(String::as_str).collect(),
        observed: mined.observed,
        executions: mined.attacks,
    }
}

/// Prints the proposed checks, and warns of the outputs that could not be mined.
fn show(
    target: &Target,
    source: &HarnessSource,
    mined: &Mined,
    pasted: &Pasted,
    survivors: &Survivors<'_>,
    object: &Mine<'_>,
) {
    let kills = Vec::from_iter(object.invariants.iter().map(|it| it.kills));
    say_each(views::mine::lines_to_paste(source, mined, pasted, &kills));
    say_each(views::mine::machines(source, mined));
    say(views::mine::summary(mined));
    let named = source.output_names();
    for name in named.iter().filter(|name| source.has_effects(name)) {
        warn(format_args!(
            "the output {name:?} is left out: a check would repeat its call, which may change something; bind it with `let` first"
        ));
    }
    say_each(views::mine::dropped(mined));
    for name in mined.outputs.iter().filter(|it| !named.contains(&it.as_str())).take(MOST_UNNAMED) {
        warn(format_args!(
            "the output {name:?} is left out: it has no `output!` with that literal name in the harness's file"
        ));
    }
    for name in &object.unconstrained {
        say(views::mine::unconstrained(name, survivors.changing(name)));
    }
    if !mined.lines.is_empty() {
        say(views::mine::kills(target, object.kills, survivors.count()));
    }
}
