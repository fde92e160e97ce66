//! Joins the answers that one command gives for several targets.

use std::path::Path;

use anyhow::Result;
use oraclefuzz_base::exit::Exit;
use oraclefuzz_base::notices::warn;
use oraclefuzz_project::fuzz_package::{Project, Target};
use oraclefuzz_store::database::Store;
use serde::Serialize;
use serde_json::Value;

use super::Answer;

/// Returns the targets that have a campaign, or a store that cannot be read.
pub fn campaigns(project: &Project, work_folder: Option<&Path>) -> Result<Vec<Target>> {
    let mut all = project.all_targets(work_folder)?;
    all.retain(|it| !matches!(Store::open_to_read(&it.store_folder()), Ok(None)));
    Ok(all)
}

/// The sum of some targets' answers. Numbers are added, lists are joined, and each item of a list names its `target`.
pub struct Spanning(Answer);

impl Spanning {
    /// Starts from the object that stands for no target.
    pub fn new(empty: &impl Serialize) -> Self {
        Self(Answer::clean(empty))
    }

    /// Adds the answer of `command`. An error is a warning for now, so that it stops no other target.
    pub fn add(&mut self, target: &Target, command: impl FnOnce() -> Result<Answer>) {
        let fields = match command() {
            Ok(Answer { object: Value::Object(fields), .. }) => fields,
            Ok(_) => return,
            Err(error) => {
                self.0.exit = Exit::Error;
                return warn(format_args!("{} is left out: {error:#}", target.name));
            }
        };
        for (name, value) in fields {
            match (&mut self.0.object[name], value) {
                (Value::Array(all), Value::Array(mut items)) => {
                    items.iter_mut().for_each(|item| item["target"] = target.name.as_str().into());
                    all.append(&mut items);
                }
                (sum, value) => *sum = sum.as_u64().zip(value.as_u64()).map(|(a, b)| a + b).into(),
            }
        }
    }

    pub fn answer(self) -> Answer {
        self.0
    }
}
