//! Stores findings. A finding is one broken oracle or one fault, however many runs meet it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::{counted, escape, quote};
use oraclefuzz_base::earlier_inputs::Earlier;
use oraclefuzz_base::formats::settings::Sanitizer;
use oraclefuzz_base::formats::written::is_id;
use oraclefuzz_base::limits::Limits;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_feedback::{Failure, Kind};
use oraclefuzz_runner::output_value::Output;
use oraclefuzz_trace::dataset::input_id;
use serde::{Deserialize, Serialize};

use super::{Doubt, Store};

/// The lasting name of a finding. No line number or edge id goes into it, so it survives edits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FindingId(String);

impl FindingId {
    /// Returns the id of the `nth` finding like `failure`. Only `nth` tells apart the panics in one
    /// function.
    pub fn new(failure: &Failure, nth: u32) -> Self {
        let place = failure.place.as_ref().filter(|_| failure.kind.is_known_by_place());
        let file = place.and_then(|at| Path::new(&at.file).file_name()?.to_str());
        let function = place.map(|at| at.function.as_str());
        let (kind, nth) = (failure.kind.name(), nth.to_string());
        let parts =
            [kind, &failure.oracle, &failure.key, file.unwrap_or(""), function.unwrap_or(""), &nth];
        Self(format!("{:08x}", xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes()) as u32))
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// All that a campaign has saved about one finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: FindingId,
    /// The failure as the input `input_id` met it.
    pub failure: Failure,
    /// The id of the main input: the sample input that stands for the finding. It is never evicted.
    pub input_id: String,
    /// The number of runs that met the finding.
    pub hits: u64,
    /// When the finding was first met, in the campaign's own time, which passes only while it
    /// fuzzes.
    pub found_after_seconds: f64,
    /// Whether the finding is proven not to fail in the build that last ran, or a person has marked
    /// it as fixed. The `proof` module of the campaign crate decides what is proven.
    pub fixed: bool,
    /// Whether `fixed` was set by a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_marked_fixed: bool,
    /// The reason why the last build shows neither that the finding fails nor that it is fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// A flag and its value, without which the finding might not be met again.
    pub needs: Option<[String; 2]>,
    /// The [flags of the build](Setup::build_flags) in which the finding was met. The store fills
    /// them in when it reads an old record that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_flags: Option<Vec<String>>,
    /// Whether the store filled in `build_flags`, which may then lack the user's compiler flags.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_compiler_flags: bool,
    /// The finding's history: the inputs that must run first, if the main input fails only after
    /// others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// Each input of `earlier` as the harness decodes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_decoded: Vec<String>,
    /// The main input as the harness decodes it.
    pub decoded: Option<String>,
    /// The value of each `output!` for the main input.
    pub outputs: Vec<Output>,
    /// The end of what the subject printed for the main input.
    pub printed: String,
    /// The number of times that the main input was replayed in a fresh process.
    pub replays: u32,
    /// The number of those replays that failed again.
    pub reproduced: u32,
    /// For a panic or a fault, the number of `subject` calls that the run had begun when it failed,
    /// if they were counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject_calls: Option<usize>,
    /// Whether the finding has failed in a fresh process, in this build or an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_reproduced: bool,
    /// For a leak that the main input is known to cause, the bytes that each run of the input
    /// leaves behind.
    #[serde(default)]
    pub leaked: Option<u64>,
    /// Whether the finding is yet to be checked in the build that last ran.
    #[serde(default)]
    pub unchecked: bool,
    /// The number of further runs without a failure after which the finding counts as fixed. It is
    /// set when a finding that may be flaky passes in a new build.
    #[serde(default)]
    pub runs_to_clear: Option<u64>,
}

impl Finding {
    /// Returns a finding that `input` has met under `setup`, and of which nothing more is known.
    pub fn new(id: FindingId, failure: Failure, input: &[u8], setup: &Setup) -> Self {
        Self {
            id,
            needs: needed_flag(setup, failure.kind),
            failure,
            input_id: input_id(input),
            hits: 0,
            found_after_seconds: 0.0,
            fixed: false,
            is_marked_fixed: false,
            doubt: None,
            build_flags: Some(setup.build_flags()),
            lacks_compiler_flags: false,
            earlier: Vec::new(),
            earlier_decoded: Vec::new(),
            decoded: None,
            outputs: Vec::new(),
            printed: String::new(),
            replays: 0,
            reproduced: 0,
            subject_calls: None,
            was_reproduced: false,
            leaked: None,
            unchecked: false,
            runs_to_clear: None,
        }
    }

    /// Parses a stored record. Its ids become paths, so they are checked.
    pub(super) fn parse(record: &str) -> Result<Self> {
        let finding: Self = serde_json::from_str(record)?;
        let FindingId(id) = &finding.id;
        let is_hexadecimal = id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_hexadecimal && is_id(&finding.input_id), "a finding's id is garbled");
        // The first release saved keys of any length.
        Ok(Self { failure: finding.failure.clone().bounded(), ..finding })
    }

    pub fn build_flags(&self) -> &[String] {
        self.build_flags.as_deref().unwrap_or_default()
    }

    /// Returns whether a run with `setup` can tell if the finding still fails.
    pub fn is_checked_by(&self, setup: &Setup) -> bool {
        let mut flags = setup.build_flags();
        flags.retain(|flag| !self.lacks_compiler_flags || flag.starts_with("--"));
        self.needs == needed_flag(setup, self.failure.kind) && self.build_flags() == flags
    }

    /// Returns whether the finding may still fail under `setup`: it is neither fixed nor stale, and
    /// `setup` can check it.
    pub fn is_live_in(&self, setup: &Setup) -> bool {
        !self.fixed && !self.is_stale() && self.is_checked_by(setup)
    }

    pub fn is_stale(&self) -> bool {
        self.doubt.as_ref().is_some_and(Doubt::is_stale)
    }

    /// Returns the reason why it is not known whether the finding fails under `setup`, if there is
    /// one.
    pub fn doubt_in(&self, setup: &Setup) -> Option<Doubt> {
        let reason = if self.fixed {
            return None;
        } else if !self.is_checked_by(setup) {
            format!("it needs {}", self.needed_setup())
        } else if self.doubt.is_some() {
            return self.doubt.clone();
        } else if self.unchecked {
            "it has not been replayed in this build".to_owned()
        } else {
            let runs = counted(self.runs_to_clear?, "further run");
            format!(
                "its input passes, but did not fail every time before; it is fixed after {runs} without it"
            )
        };
        Some(Doubt::Unchecked(reason))
    }

    /// Returns all the flags that the finding needs, as separate words.
    pub fn needed_flags(&self) -> Vec<&str> {
        self.needs.iter().flatten().chain(self.build_flags()).map(String::as_str).collect()
    }

    /// Returns the flags to append to a command so that it meets the finding. They also turn off
    /// the cargo features and switches that the command would otherwise inherit from the `last`
    /// run.
    pub fn flags(&self, last: &Setup) -> String {
        let own = self.build_flags().iter().filter(|flag| flag.starts_with("--"));
        let unwanted = last.switches().filter(|flag| !own.clone().any(|own| own == flag));
        let has_features = own.clone().any(|flag| flag.contains("features"));
        let no_features =
            (!has_features && !last.feature_flags().is_empty()).then(|| "--features=".to_owned());
        let words = (self.needs.iter().flatten().chain(own.clone()).cloned())
            .chain(unwanted.map(|flag| format!("{flag}=false")))
            .chain(no_features);
        words.map(|word| format!(" {}", quote(&word))).collect()
    }

    /// Describes the setup that the finding needs.
    pub fn needed_setup(&self) -> String {
        match self.needed_flags().join(" ") {
            none if none.is_empty() => "the default limits and the default build".to_owned(),
            flags => escape(&flags),
        }
    }

    /// Describes each step of the finding's history.
    pub fn earlier_in_words(&self) -> impl Iterator<Item = String> {
        self.earlier.iter().zip(&self.earlier_decoded).map(|(step, decoded)| match step.times {
            1 => decoded.clone(),
            times => format!("{decoded}, {}", counted(times.into(), "time")),
        })
    }

    /// Returns whether the main input may have passed in a fresh process even while the bug was
    /// there.
    ///
    /// A leak whose size was measured does not count. Nor does a hang that merely lacks a replay,
    /// since a hang is seldom replayed in time.
    pub fn may_pass_by_chance(&self) -> bool {
        let is_unconfirmed =
            self.reproduced == 0 && !self.was_reproduced && !self.failure.kind.is_slow();
        self.leaked.is_none() && (self.is_flaky() || is_unconfirmed)
    }

    /// Returns whether the main input fails every time, with no other input before it.
    pub fn fails_alone(&self) -> bool {
        !self.is_flaky() && self.earlier.is_empty()
    }

    /// Returns whether the failure depends on chance, or on earlier inputs that are not known.
    pub fn is_flaky(&self) -> bool {
        self.reproduced < self.replays || self.failure.is_leak()
    }
}

impl Store {
    /// Returns all findings, in the order in which they were found.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        let mut findings = self.rows("SELECT record FROM findings ORDER BY rowid", [], |row| {
            Finding::parse(&row.get::<_, String>(0)?)
        })?;
        // The first release saved no cargo features with a finding. Its last run checked the
        // finding with the cargo features that the summary names.
        if findings.iter().any(|it| it.build_flags.is_none()) {
            let flags = self.summary()?.setup.feature_flags();
            for old in findings.iter_mut().filter(|it| it.build_flags.is_none()) {
                (old.build_flags, old.lacks_compiler_flags) = (Some(flags.clone()), true);
            }
        }
        Ok(findings)
    }

    /// Saves a finding's record, and writes a file for each input of its history.
    pub fn put_finding(&self, finding: &Finding) -> Result<()> {
        for step in &finding.earlier {
            let path = self.earlier_path(&finding.id, &step.input);
            if !path.exists() {
                write_whole(&path, &step.input, Durability::Kill)?;
            }
        }
        let upsert =
            "INSERT INTO findings VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2";
        self.database.execute(upsert, [finding.id.to_string(), serde_json::to_string(finding)?])?;
        Ok(())
    }

    /// Removes a finding with its sample inputs and its causes.
    pub fn remove_finding(&self, id: &FindingId) -> Result<()> {
        let causes = Vec::from_iter(self.causes()?.into_iter().filter(|it| it.finding == *id));
        self.annotate(|store| {
            store.put_finding_samples(id, &[])?;
            store.database.execute("DELETE FROM findings WHERE id = ?", [&id.0])?;
            for cause in &causes {
                store
                    .database
                    .execute("DELETE FROM causes WHERE id = ?", [cause.id.to_string()])?;
            }
            Ok(())
        })?;
        let folders =
            causes.iter().map(|it| self.cause_path(&it.id, "")).chain([self.sample_path(id, "")]);
        folders.for_each(|folder| _ = std::fs::remove_dir_all(folder));
        Ok(())
    }

    /// Returns the path of an input in a finding's history. That file is a copy for the user, since
    /// the finding's record holds the bytes.
    pub fn earlier_path(&self, finding: &FindingId, input: &[u8]) -> PathBuf {
        self.sample_path(finding, "earlier").join(input_id(input))
    }
}

/// Returns the flag of `setup`, and its value, without which a failure of this kind might not be
/// met again.
pub fn needed_flag(setup: &Setup, kind: Kind) -> Option<[String; 2]> {
    let (Limits { timeout, memory }, usual) = (setup.limits, Limits::default());
    let (flag, value) = match kind {
        Kind::Timeout if timeout != usual.timeout => {
            ("--timeout", humantime::format_duration(timeout).to_string())
        }
        Kind::Memory if memory != usual.memory => {
            let short = ByteSize(memory).to_string().replace(".0 ", "");
            (
                "--memory",
                if short.parse() == Ok(ByteSize(memory)) { short } else { memory.to_string() },
            )
        }
        Kind::Difference => ("--against", setup.against.clone()?),
        Kind::Sanitizer if setup.sanitizer != Sanitizer::None => {
            ("--sanitizer", setup.sanitizer.name().to_owned())
        }
        _ => return None,
    };
    Some([flag.to_owned(), value])
}
