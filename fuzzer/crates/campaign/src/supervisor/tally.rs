//! Holds the counts of one call of `run`, and finds in them the reasons to distrust a result with
//! no findings.

use std::path::Path;

use anyhow::Result;
use oraclefuzz_base::display::{count, show_path};
use oraclefuzz_feedback::{Place, SiteInfo, SiteRole};
use oraclefuzz_project::build::Library;
use oraclefuzz_project::fuzz_package::tests::Test;
use oraclefuzz_store::database::{NEARLY_ALL, OracleCounts, Verdicts};
use oraclefuzz_trace::PerLabel;

use super::uncallable::are_uncallable;

/// There is a warning if under this share of the runs reach a verdict. The bar is far lower than
/// for rejected inputs, because a harness that checks only what parses rightly judges few runs.
const HARDLY_ANY: f64 = 0.001;
/// The name under which the driver of property tests counts the cases that a test rejects.
const TESTS_ASSUMPTION: &str = "the test accepts the case";

#[derive(Debug, Default)]
pub struct Tally {
    pub executions: u64,
    pub input_bytes: u64,
    pub undecodable: u64,
    /// The number of runs that a sanitizer saw.
    pub sanitized: u64,
    /// The number of runs that a learned model saw.
    pub modelled: u64,
    /// The number of runs that the model suspected.
    pub suspected: u64,
    /// The number of runs on which the model gave no verdict.
    pub unanswered: u64,
    pub edges: u64,
    pub restarts: u64,
    pub runs: PerLabel<u64>,
    /// The oracles that the target cannot call, and that are therefore left out.
    pub uncallable: Vec<String>,
    sites: Vec<SiteInfo>,
    site_offsets: Vec<Option<u32>>,
    /// The verdicts of each site, in the order of `sites`.
    pub(super) verdicts: Vec<Verdicts>,
}

impl Tally {
    pub(super) fn set_sites(&mut self, sites: Vec<SiteInfo>, site_offsets: Vec<Option<u32>>) {
        self.verdicts.resize(sites.len(), Verdicts::default());
        (self.sites, self.site_offsets) = (sites, site_offsets);
    }

    /// Leaves out each oracle that was never reached because none of its checks can be called from
    /// the file `harness`, which `library` was built from.
    pub(super) fn leave_out_uncallable(&mut self, harness: &Path, library: &Library) -> Result<()> {
        let idle = Vec::from_iter(
            self.oracles().into_iter().filter(|it| it.verdicts.total() == 0).map(|it| it.name),
        );
        let sites = self.sites.iter().zip(self.site_offsets.iter().copied());
        let sites = Vec::from_iter(sites.filter(|(site, _)| idle.contains(&site.name)));
        if !sites.is_empty() {
            let answers =
                library.with_symbols(|symbols| are_uncallable(&sites, harness, symbols))?;
            let is_uncallable = |name: &String| {
                let mut own = sites
                    .iter()
                    .zip(&answers)
                    .filter(|((site, _), _)| site.name == *name)
                    .peekable();
                own.peek().is_some() && own.all(|(_, is_uncallable)| *is_uncallable)
            };
            self.uncallable = idle.into_iter().filter(is_uncallable).collect();
        }
        Ok(())
    }

    /// Leaves out each oracle that was never reached and has no check within `test`. A crate's tests share one build.
    pub(super) fn leave_out_other_tests(&mut self, test: &Test) {
        let is_own = |at: &Place| {
            test.file.ends_with(&at.file) && (test.lines[0]..test.lines[1]).contains(&at.line)
        };
        let has_own =
            |name: &String| self.sites.iter().any(|site| site.name == *name && is_own(&site.place));
        let idle =
            self.oracles().into_iter().filter(|it| it.verdicts.total() == 0).map(|it| it.name);
        self.uncallable = idle.filter(|name| !has_own(name)).collect();
    }

    /// Adds the counts of an `earlier` call on the same build.
    pub(super) fn add(&mut self, earlier: Self) {
        if self.sites.is_empty() {
            self.set_sites(earlier.sites, earlier.site_offsets);
            self.uncallable.clone_from(&earlier.uncallable);
        } else if !earlier.verdicts.is_empty() {
            self.uncallable.retain(|name| earlier.uncallable.contains(name));
        }
        self.verdicts.iter_mut().zip(earlier.verdicts).for_each(|(sum, more)| sum.add(more));
        self.runs = PerLabel::from_fn(|label| self.runs[label] + earlier.runs[label]);
        self.edges = self.edges.max(earlier.edges);
        self.executions += earlier.executions;
        self.input_bytes += earlier.input_bytes;
        self.undecodable += earlier.undecodable;
        self.sanitized += earlier.sanitized;
        self.modelled += earlier.modelled;
        self.suspected += earlier.suspected;
        self.unanswered += earlier.unanswered;
        self.restarts += earlier.restarts;
    }

    fn sites(&self, role: SiteRole) -> impl Iterator<Item = (&SiteInfo, &Verdicts)> + Clone {
        self.sites.iter().zip(&self.verdicts).filter(move |(site, _)| site.role == role)
    }

    /// Returns the counts of each oracle, in the order of the source.
    pub fn oracles(&self) -> Vec<OracleCounts> {
        let mut oracles: Vec<OracleCounts> = Vec::new();
        for (site, &verdicts) in self.sites.iter().zip(&self.verdicts).filter(|(site, _)| {
            site.role != SiteRole::Assumption && !self.uncallable.contains(&site.name)
        }) {
            match oracles.iter_mut().find(|oracle| oracle.name == site.name) {
                Some(oracle) => oracle.verdicts.add(verdicts),
                None => oracles.push(OracleCounts {
                    name: site.name.clone(),
                    verdicts,
                    role: site.role,
                    place: site.place.clone(),
                }),
            }
        }
        oracles
    }

    /// Returns the counts of each oracle, added to those of `earlier` calls on the same build.
    pub(super) fn oracles_since(&self, earlier: &[OracleCounts]) -> Vec<OracleCounts> {
        let mut oracles = self.oracles();
        for before in earlier.iter().filter(|it| !self.uncallable.contains(&it.name)) {
            match oracles.iter_mut().find(|oracle| oracle.name == before.name) {
                Some(oracle) => oracle.verdicts.add(before.verdicts),
                None => oracles.push(before.clone()),
            }
        }
        oracles
    }

    /// Returns the number of runs that an `assume!` rejected.
    pub fn rejected(&self) -> u64 {
        self.sites(SiteRole::Assumption).map(|(_, verdicts)| verdicts.failed).sum()
    }

    pub fn mean_input_len(&self) -> f64 {
        self.input_bytes as f64 / self.executions.max(1) as f64
    }

    pub fn sanitized_share(&self) -> f64 {
        self.sanitized as f64 / self.executions.max(1) as f64
    }

    /// Returns every reason why finding nothing would not mean that the oracles hold.
    pub fn doubts(&self) -> Vec<String> {
        let at = |place: &Place| format!("{}:{}", show_path(&place.file), place.line);
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let of = |part: u64, whole: u64| format!("{} of {}", count(part), count(whole));
        if self.executions == 0 {
            return vec!["no input was run".to_owned()];
        }
        let (oracles, mut doubts) = (self.oracles(), Vec::new());
        for OracleCounts { name, verdicts, role, place } in &oracles {
            if *role == SiteRole::Unreachable {
                continue;
            } else if *role == SiteRole::Comparison && verdicts.passed + verdicts.failed == 0 {
                doubts.push(
                    "the two versions were never compared: no run gave a stable `output!`"
                        .to_owned(),
                );
            } else if *role == SiteRole::Sometimes && verdicts.passed == 0 {
                doubts.push(format!("sometimes!({name:?}) at {} was never true", at(place)));
            } else if verdicts.total() == 0 {
                doubts.push(format!(
                    "the oracle {name:?} at {} was never reached, so it has checked nothing",
                    at(place)
                ));
            } else if verdicts.total() == verdicts.unknown {
                doubts.push(format!(
                    "the oracle {name:?} at {} never gave a verdict but unknown",
                    at(place)
                ));
            }
        }
        // Several assumptions can reject nearly everything between them. Then the worst is named.
        let assumptions = self.sites(SiteRole::Assumption);
        let worst = assumptions.clone().map(|(_, verdicts)| verdicts.failed).max();
        let together = share(self.rejected(), self.executions) >= NEARLY_ALL;
        for (site, verdicts) in assumptions {
            if share(verdicts.failed, verdicts.total()) >= NEARLY_ALL
                || together && Some(verdicts.failed) == worst
            {
                let (name, place, rejected) =
                    (&site.name, at(&site.place), of(verdicts.failed, verdicts.total()));
                doubts.push(match &**name {
                    TESTS_ASSUMPTION => format!("the test at {place} rejected {rejected} cases; have its generator make values that it accepts"),
                    _ => format!(
                        "assume!({name}) at {place} rejected {rejected} inputs, so nearly nothing gets past it; \
                         build valid inputs in the harness, or give some with --seeds"
                    ),
                });
            }
        }
        if share(self.undecodable, self.executions) >= NEARLY_ALL {
            doubts.push(format!(
                "{} inputs did not decode to the harness's type",
                of(self.undecodable, self.executions)
            ));
        }
        let judged = self.runs.pass + self.runs.fail;
        let can_judge =
            oracles.iter().any(|it| matches!(it.role, SiteRole::Oracle | SiteRole::Comparison));
        // A libFuzzer harness passes by its own assertions.
        if oracles.is_empty() && self.sanitized == 0 && self.runs.pass == 0 {
            doubts.push(
                "the harness has no `check!`, so only panics and faults can be found".to_owned(),
            );
        } else if can_judge && doubts.is_empty() && share(judged, self.executions) < HARDLY_ANY {
            doubts.push(format!(
                "only {} runs reached an oracle; --seeds or --dict may help",
                of(judged, self.executions)
            ));
        }
        doubts
    }
}
