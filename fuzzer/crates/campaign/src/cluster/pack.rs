//! Encodes and decodes packs. A pack holds some of one node's work, in a file that is written once.
//! `docs/cluster.md` gives the format.
//!
//! Nothing in a pack is ever used as a path. An input is named by its bytes, and a finding by its
//! failure.

use anyhow::{Result, ensure};
use oraclefuzz_base::formats::pack as format;
pub use oraclefuzz_base::formats::pack::{MAX_PACK, PackName};
use oraclefuzz_store::database::{Counts, Finding, Notes, Shift, Vote};
use oraclefuzz_trace::Label;
use serde::{Deserialize, Serialize};

/// The reason why a group of inputs is in a pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    Corpus,
    /// The inputs are sample inputs of this finding. The record names the one that stands for it.
    Finding(Box<Finding>),
    /// The inputs belong to this label's fair sample.
    Drawn(Label),
    /// A person has labelled the input.
    Labelled(Vote),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pack {
    pub shift: Shift,
    /// The pack's position among its shift's packs, from 1.
    pub number: u32,
    pub counts: Option<Counts>,
    /// The node's causes and marks, if they have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<Notes>,
    /// Each item, with the number of consecutive `inputs` that belong to it.
    pub items: Vec<(Item, usize)>,
    #[serde(skip)]
    pub inputs: Vec<Vec<u8>>,
}

impl Pack {
    /// Returns each item with its inputs.
    pub fn groups(&self) -> impl Iterator<Item = (&Item, &[Vec<u8>])> {
        let mut rest = &self.inputs[..];
        self.items.iter().map_while(move |(item, count)| Some((item, rest.split_off(..*count)?)))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        // The record is JSON, so that a field can be added without a new version.
        format::print(&serde_json::to_string(self)?, &self.inputs)
    }

    /// Decodes `file`, which was found under `name` among the packs of `node`.
    pub fn decode(file: &[u8], node: &str, name: PackName) -> Result<Self> {
        let (record, inputs) = format::parse(file)?;
        let pack = Self { inputs, ..serde_json::from_str(record)? };
        // A copy under another name would otherwise be counted twice.
        let is_own =
            (&*pack.shift.node, pack.shift.id, pack.number) == (node, name.shift, name.number);
        ensure!(is_own, "it was written under another name");
        let grouped: usize = pack.groups().map(|(_, inputs)| inputs.len()).sum();
        ensure!(
            grouped == pack.inputs.len() && pack.groups().count() == pack.items.len(),
            "it is garbled"
        );
        // No node writes a finding without an input. A merge names a finding's input by its bytes,
        // and without them it would have to trust the id in the record.
        let is_bare =
            |(item, count): &(Item, usize)| matches!(item, Item::Finding(_)) && *count == 0;
        ensure!(!pack.items.iter().any(is_bare), "a finding in it has no input");
        Ok(pack)
    }
}

#[cfg(test)]
mod tests {
    use oraclefuzz_base::corrupt_for_tests::{config, damaged};
    use oraclefuzz_base::run_setup::Setup;
    use proptest::prelude::*;

    use super::*;

    const NAME: PackName = PackName { shift: 7, number: 1, has_inputs: true };

    fn file() -> Vec<u8> {
        let build = serde_json::from_str("\"b\"").unwrap();
        let shift = Shift {
            id: 7,
            node: "a".into(),
            started: 0,
            build,
            other_build: None,
            setup: Setup::default(),
        };
        let inputs = vec![b"one".to_vec(), b"two".to_vec()];
        Pack { shift, number: 1, counts: None, notes: None, items: vec![(Item::Corpus, 2)], inputs }
            .encode()
            .unwrap()
    }

    #[test]
    fn only_a_name_that_a_node_would_write_is_a_packs() {
        assert_eq!(PackName::parse("0000000000000007-000001.inputs"), Some(NAME));
        for name in
            ["7-1.inputs", "../0000000000000007-000001.inputs", "0000000000000007-000001.inputs/.."]
        {
            assert_eq!(PackName::parse(name), None);
        }
    }

    #[test]
    fn a_torn_a_later_and_a_copied_pack_are_each_named() {
        let error = |file: &[u8], node| Pack::decode(file, node, NAME).unwrap_err().to_string();
        let mut file = file();
        assert!((0..file.len()).all(|len| error(&file[..len], "a") == "it is cut short"));
        assert_eq!(error(&file, "b"), "it was written under another name");
        file[format::MAGIC.len()] = 2;
        assert!(error(&file, "a").contains("format 2"));
    }

    #[test]
    fn a_finding_with_no_input_is_refused() {
        let file = include_bytes!(
            "../../tests/golden/shared-v1/secrets/a/60b40737151080fd-000002.account"
        );
        let name = PackName::parse("60b40737151080fd-000002.account").unwrap();
        let mut pack = Pack::decode(file, "a", name).unwrap();
        let finding = pack.items.iter().find(|(item, _)| matches!(item, Item::Finding(_)));
        pack.items.push((finding.unwrap().0.clone(), 0));
        let error = Pack::decode(&pack.encode().unwrap(), "a", name).unwrap_err();
        assert_eq!(error.to_string(), "a finding in it has no input");
    }

    proptest! {
        #![proptest_config(config(1000))]

        #[test]
        fn a_damaged_pack_is_refused_or_reads_as_it_was_written(bytes in damaged(file())) {
            if let Ok(pack) = Pack::decode(&bytes, "a", NAME) {
                prop_assert_eq!(pack.encode().unwrap(), file());
            }
        }
    }
}
