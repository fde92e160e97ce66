//! Parses `oraclefuzz.toml`.
//!
//! Its keys are named as the flags are. A key at the top applies to every target, and a key under
//! `[targets.NAME]` applies to that target alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use toml_edit::{Document, Item, TableLike, Value};

use super::super::text;
use super::super::units::{
    parse_count, parse_disk, parse_duration, parse_jobs, parse_max_len, parse_memory, parse_node,
    parse_sample,
};
use super::{RunSettings, Sanitizer};

const VERSION: i64 = 1;

/// Stores the value of one key in the settings, or says what is wrong with the value.
type Setter = fn(&mut RunSettings, &Item) -> Result<(), String>;

/// Every key that holds a setting, with the function that stores its value.
const KEYS: &[(&str, Setter)] = &[
    ("time", |to, item| set(&mut to.time, item, parse_duration)),
    ("runs", |to, item| set(&mut to.runs, item, whole_number)),
    ("stop-on-finding", |to, item| set(&mut to.stop_on_finding, item, switch)),
    ("jobs", |to, item| set(&mut to.jobs, item, parse_jobs)),
    ("seed", |to, item| set(&mut to.seed, item, whole_number)),
    ("max-len", |to, item| set(&mut to.max_len, item, parse_max_len)),
    ("disk", |to, item| set(&mut to.disk, item, parse_disk)),
    ("dict", |to, item| paths(item).map(|paths| to.dict.extend(paths))),
    ("seeds", |to, item| paths(item).map(|paths| to.seeds.extend(paths))),
    ("grammar", |to, item| set(&mut to.grammar, item, |path| Ok(path.into()))),
    ("with", |to, item| texts(item).map(|all| to.with.extend(all))),
    ("without", |to, item| texts(item).map(|all| to.without.extend(all))),
    ("no-steering", |to, item| set(&mut to.no_steering, item, switch)),
    ("sanitize-all", |to, item| set(&mut to.sanitize_all, item, switch)),
    ("sample", |to, item| set(&mut to.sample, item, parse_sample)),
    ("model", |to, item| set(&mut to.model, item, |path| Ok(path.into()))),
    ("model-every", |to, item| set(&mut to.model_every, item, parse_count)),
    ("model-timeout", |to, item| set(&mut to.model_timeout, item, parse_duration)),
    ("model-picks", |to, item| set(&mut to.model_picks, item, switch)),
    ("mined-every", |to, item| set(&mut to.mined_every, item, parse_count)),
    ("shared", |to, item| set(&mut to.shared, item, |place| Ok(place.to_owned()))),
    ("node", |to, item| set(&mut to.node, item, parse_node)),
    ("sync-every", |to, item| set(&mut to.sync_every, item, parse_duration)),
    ("exit-zero", |to, item| set(&mut to.exit_zero, item, switch)),
    ("timeout", |to, item| set(&mut to.setup.timeout, item, parse_duration)),
    ("memory", |to, item| set(&mut to.setup.memory, item, parse_memory)),
    ("against", |to, item| set(&mut to.setup.against, item, |name| Ok(name.to_owned()))),
    ("sanitizer", |to, item| set(&mut to.setup.sanitizer, item, Sanitizer::parse)),
    ("features", |to, item| texts(item).map(|all| to.setup.features.features.extend(all))),
    ("no-default-features", |to, item| {
        flag(item).map(|on| to.setup.features.no_default_features = on)
    }),
    ("all-features", |to, item| flag(item).map(|on| to.setup.features.all_features = on)),
    ("release", |to, item| set(&mut to.setup.release, item, switch)),
    ("debug-assertions", |to, item| set(&mut to.setup.debug_assertions, item, switch)),
    ("no-cfg-fuzzing", |to, item| set(&mut to.setup.no_cfg_fuzzing, item, switch)),
    ("sources", |to, item| texts(item).map(|all| to.native.sources.extend(all))),
    ("cflags", |to, item| words(item).map(|all| to.native.cflags.extend(all))),
    ("ldflags", |to, item| words(item).map(|all| to.native.ldflags.extend(all))),
    ("build", |to, item| set(&mut to.native.build, item, |name| Ok(name.to_owned()))),
    ("build-flags", |to, item| words(item).map(|all| to.native.build_flags.extend(all))),
    ("project", |to, item| set(&mut to.native.project, item, |path| Ok(path.to_owned()))),
];

/// The contents of `oraclefuzz.toml`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SettingsFile {
    /// The settings that apply to every target.
    common: RunSettings,
    /// The settings under each `[targets.NAME]`, by the target's name.
    targets: BTreeMap<String, RunSettings>,
}

impl SettingsFile {
    /// Parses `file`. `targets` are the names of the package's targets, and a table for any other
    /// name is an error.
    pub fn parse(file: &[u8], targets: &[String]) -> Result<Self> {
        let text = text::decode(file)?;
        let document = Document::parse(text.as_str())?;
        let root: &dyn TableLike = document.as_table();
        let reader = Reader { text: &text, targets };
        match root.get("version").map_or(Some(VERSION), Item::as_integer) {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => bail!(
                "it has format {newer}, and this tool reads up to {VERSION}; update cargo-oraclefuzz"
            ),
            _ => {
                return Err(reader.error_at(
                    root,
                    "version",
                    &format!("write `version = {VERSION}`"),
                ));
            }
        }
        let common = reader.settings(root, &["version", "targets"])?;
        let mut file = Self { common, targets: BTreeMap::new() };
        let Some(listed) = root.get("targets") else { return Ok(file) };
        let not_a_table = |table, key| reader.error_at(table, key, "write it as [targets.NAME]");
        let listed = listed.as_table_like().ok_or_else(|| not_a_table(root, "targets"))?;
        for (name, table) in listed.iter() {
            let table = table.as_table_like().ok_or_else(|| not_a_table(listed, name))?;
            if !targets.iter().any(|target| target == name) {
                let known = targets.join(", ");
                let cause = format!("there is no target `{name}`; the targets are: {known}");
                return Err(reader.error_at(listed, name, &cause));
            }
            file.targets.insert(name.to_owned(), reader.settings(table, &[])?);
        }
        Ok(file)
    }

    /// Returns the name and the `sources` of each `[targets.NAME]` in `file`. Errors are ignored,
    /// because this function is used before the targets are known.
    pub fn sources_of_targets(file: &[u8]) -> Vec<(String, Vec<String>)> {
        let document = text::decode(file).ok().and_then(|text| Document::parse(text).ok());
        let listed = document.as_ref().and_then(|it| it.get("targets")?.as_table_like());
        let sources = |table: &Item| table.get("sources").and_then(|it| texts(it).ok());
        let tables = listed.into_iter().flat_map(TableLike::iter);
        tables.map(|(name, table)| (name.to_owned(), sources(table).unwrap_or_default())).collect()
    }

    /// Returns the settings of one target, with relative paths resolved against `folder`.
    pub fn of(&self, target: &str, folder: &Path) -> RunSettings {
        let own = self.targets.get(target).cloned().unwrap_or_default();
        let mut settings = own.or(self.common.clone());
        let model = settings.model.as_mut().filter(|it| !super::is_program(it));
        let files = settings.dict.iter_mut().chain(model).chain(&mut settings.grammar);
        for path in files.chain(&mut settings.seeds) {
            *path = folder.join(&path);
        }
        if let Some(place) =
            settings.shared.as_mut().filter(|it| !it.contains("://") && !it.is_empty())
        {
            *place = folder.join(&place).to_string_lossy().into_owned();
        }
        settings
    }
}

/// Reads the tables of one file, and words the errors in them.
struct Reader<'a> {
    text: &'a str,
    targets: &'a [String],
}

impl Reader<'_> {
    /// Reads the settings in `table`. The keys in `others` are allowed there too, and are skipped.
    fn settings(&self, table: &dyn TableLike, others: &[&str]) -> Result<RunSettings> {
        let mut settings = RunSettings::default();
        for (key, item) in table.iter().filter(|(key, _)| !others.contains(key)) {
            let Some((_, setter)) = KEYS.iter().find(|(name, _)| *name == key.replace('_', "-"))
            else {
                let cause = format!("unknown key `{key}`; {}", self.advice(key, others));
                return Err(self.error_at(table, key, &cause));
            };
            setter(&mut settings, item)
                .map_err(|cause| self.error_at(table, key, &format!("`{key}`: {cause}")))?;
        }
        Ok(settings)
    }

    /// Returns a hint for a user who has written the unknown `key`.
    fn advice(&self, key: &str, others: &[&str]) -> String {
        let names = KEYS.iter().map(|(name, _)| *name).chain(others.iter().copied());
        let distance = |name: &&str| strsim::damerau_levenshtein(name, &key.to_lowercase());
        match names.clone().min_by_key(distance).filter(|name| distance(name) <= 2) {
            _ if self.targets.iter().any(|target| target == key) => {
                format!("a target's settings go under [targets.{key}]")
            }
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("the keys are: {}", names.collect::<Vec<_>>().join(", ")),
        }
    }

    /// Returns an error that gives the line of `key` and then `cause`.
    fn error_at(&self, table: &dyn TableLike, key: &str, cause: &str) -> anyhow::Error {
        let start = table.key(key).and_then(|key| key.span()).map_or(0, |span| span.start);
        anyhow!("line {}: {cause}", text::line_at(self.text.as_bytes(), start))
    }
}

/// Stores `item` in `setting`. The value is parsed as the flag of the same name would parse it,
/// whether or not it is in quotes.
fn set<T>(
    setting: &mut Option<T>,
    item: &Item,
    parse: fn(&str) -> Result<T, String>,
) -> Result<(), String> {
    let text = match item.as_value() {
        Some(Value::String(text)) => text.value().trim().to_owned(),
        Some(Value::Integer(number)) => number.value().to_string(),
        Some(Value::Float(number)) => number.value().to_string(),
        Some(Value::Boolean(flag)) => flag.value().to_string(),
        _ => return Err(format!("it takes one value, and is given this {}", item.type_name())),
    };
    setting.replace(parse(&text)?).map_or(Ok(()), |_| Err("it is set twice".to_owned()))
}

fn whole_number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "it must be a whole number, from 0".to_owned())
}

fn switch(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| "it must be true or false".to_owned())
}

fn flag(item: &Item) -> Result<bool, String> {
    let mut flag = None;
    set(&mut flag, item, switch).map(|()| flag == Some(true))
}

/// Reads a list of strings, or a single string.
fn texts(item: &Item) -> Result<Vec<String>, String> {
    let texts = match item.as_array() {
        Some(list) => list.iter().map(|it| it.as_str().map(str::to_owned)).collect(),
        None => item.as_str().map(|it| vec![it.to_owned()]),
    };
    texts.ok_or_else(|| "it must be text in quotes, or a list of such".to_owned())
}

/// Reads a list of words, or a single string that is split into words as a shell would split it.
fn words(item: &Item) -> Result<Vec<String>, String> {
    item.as_str().map_or_else(
        || texts(item),
        |text| shlex::split(text).ok_or_else(|| "a quote in it is not closed".to_owned()),
    )
}

/// Reads a list of paths, or a single path. An empty path is an error.
fn paths(item: &Item) -> Result<Vec<PathBuf>, String> {
    let texts: Option<Vec<&str>> = match item.as_array() {
        Some(list) => list.iter().map(Value::as_str).collect(),
        None => item.as_str().map(|text| vec![text]),
    };
    let texts = texts.filter(|texts| !texts.contains(&""));
    let texts = texts.ok_or("it takes a path in quotes, or a list of paths")?;
    Ok(texts.into_iter().map(PathBuf::from).collect())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::Args;

    use super::*;

    const GOLDEN: &str = include_str!("../../../tests/golden/settings-v1.toml");

    fn parse(file: impl AsRef<[u8]>) -> Result<SettingsFile> {
        SettingsFile::parse(file.as_ref(), &["parse".to_owned(), "print".to_owned()])
    }

    #[test]
    fn a_target_has_its_own_settings_and_the_shared_ones() {
        let file = parse(GOLDEN).unwrap();
        let [own, shared] = ["parse", "print"].map(|name| file.of(name, Path::new("/fuzz")));
        assert_eq!((own.jobs, own.disk, own.max_len), (Some(4), Some(1 << 29), Some(256)));
        assert_eq!(own.dict, ["/fuzz/words.dict", "/fuzz/json.dict"].map(PathBuf::from));
        assert_eq!(own.setup.timeout, Some(Duration::from_millis(1500)));
        assert_eq!((own.no_steering, shared.no_steering), (Some(false), Some(true)));
        assert_eq!((shared.jobs, shared.max_len, shared.dict.len()), (Some(2), None, 1));
    }

    #[test]
    fn it_reads_alike_however_it_is_saved() {
        let windows = format!("\u{feff}{}", GOLDEN.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let retyped = GOLDEN.replace("max-len = 256", "max_len = '256'");
        for saved in [windows.into_bytes(), utf16, retyped.into_bytes()] {
            assert_eq!(parse(saved).unwrap(), parse(GOLDEN).unwrap());
        }
    }

    #[test]
    fn every_flag_is_a_key() {
        let command = RunSettings::augment_args(clap::Command::new("run"));
        let flags: Vec<_> = command.get_arguments().filter_map(|flag| flag.get_long()).collect();
        assert_eq!(
            [&flags[..], &["sources", "cflags", "ldflags", "build", "build-flags", "project"]]
                .concat(),
            KEYS.iter().map(|(key, _)| *key).collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (file, fault) in [
            ("\ntimeuot = 1", "line 2: unknown key `timeuot`; did you mean `timeout`?"),
            ("[targets.parse]\ncolour = 1", "line 2: unknown key `colour`; the keys are: time, "),
            (
                "[parse]",
                "line 1: unknown key `parse`; a target's settings go under [targets.parse]",
            ),
            ("[target.parse]", "line 1: unknown key `target`; did you mean `targets`?"),
            (
                "[targets.prase]",
                "line 1: there is no target `prase`; the targets are: parse, print",
            ),
            ("[[targets]]", "line 1: write it as [targets.NAME]"),
            ("jobs = 0", "line 1: `jobs`: it must be a number from 1 to 256"),
            ("max-len = 1\nmax_len = 2", "line 2: `max_len`: it is set twice"),
            ("dict = 3", "line 1: `dict`: it takes a path"),
            ("version = 2\nnew = 1", "it has format 2, and this tool reads up to 1"),
        ] {
            let error = parse(file).unwrap_err().to_string();
            assert!(error.starts_with(fault), "{error}");
        }
    }
}
