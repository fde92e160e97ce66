//! Stores the fair sample, which is a uniform sample of the inputs of each label.
//!
//! An input's key is a hash of its bytes, and the sample holds the inputs with the lowest keys.
//! Such an input is said to be drawn.

use anyhow::Result;
use oraclefuzz_trace::Label;
use rusqlite::params;

use super::Store;

/// One row of the fair sample, as [`Store::list_drawn`] gives it.
#[derive(Debug, PartialEq, Eq)]
pub struct Drawn {
    pub label: Label,
    pub key: u64,
    /// The row's input, if the listing had room for it. [`Store::drawn_input`] reads any other.
    pub input: Option<Box<[u8]>>,
}

impl Store {
    /// Returns the inputs of one label in the fair sample, ordered by key.
    pub fn drawn(&self, label: Label) -> Result<Vec<Vec<u8>>> {
        self.rows("SELECT input FROM sample WHERE label = ? ORDER BY key", [label.name()], |row| {
            Ok(row.get(0)?)
        })
    }

    /// Returns the keys of one label's inputs in the fair sample.
    pub fn drawn_keys(&self, label: Label) -> Result<Vec<u64>> {
        self.rows("SELECT key FROM sample WHERE label = ?", [label.name()], |row| {
            Ok(row.get::<_, i64>(0)? as u64)
        })
    }

    /// Lists the whole fair sample, by label and key. Each row has an equal share of `room` bytes,
    /// and comes with its input if that fits.
    ///
    /// Reading one input alone takes a transaction, which costs more than most runs of a harness.
    pub fn list_drawn(&self, room: u32) -> Result<Vec<Drawn>> {
        let query = "
            SELECT key, iif(length(input) <= ? / (SELECT count(*) FROM sample), input, NULL)
            FROM sample WHERE label = ? ORDER BY key";
        let mut all = Vec::new();
        for label in Label::ALL {
            all.extend(self.rows(query, params![room, label.name()], |row| {
                let input = row.get::<_, Vec<u8>>(1).ok().map(Vec::into_boxed_slice);
                Ok(Drawn { label, key: row.get::<_, i64>(0)? as u64, input })
            })?);
        }
        Ok(all)
    }

    /// Returns one input of the fair sample, unless it has been removed.
    pub fn drawn_input(&self, label: Label, key: u64) -> Result<Option<Vec<u8>>> {
        let query = "SELECT input FROM sample WHERE label = ? AND key = ?";
        Ok(self.rows(query, params![label.name(), key as i64], |row| Ok(row.get(0)?))?.pop())
    }

    /// Adds an input to the fair sample.
    pub fn put_drawn(&self, label: Label, key: u64, input: &[u8]) -> Result<()> {
        let mut insert = self.database.prepare_cached("REPLACE INTO sample VALUES (?, ?, ?)")?;
        insert.execute(params![label.name(), key as i64, input])?;
        Ok(())
    }

    /// Removes the inputs of `label` whose keys are `limit` or more from the fair sample.
    pub fn remove_drawn(&self, label: Label, limit: u64) -> Result<()> {
        let delete = "DELETE FROM sample WHERE label = ? AND key >= ?";
        self.database.execute(delete, params![label.name(), limit as i64])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_has_every_row_and_the_inputs_that_fit_their_share() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_to_write(folder.path()).unwrap();
        assert_eq!(store.list_drawn(100).unwrap(), []);
        store.put_drawn(Label::Fail, 1, b"four").unwrap();
        store.put_drawn(Label::Pass, 3, b"\0\0\0\0\0").unwrap();
        store.put_drawn(Label::Pass, 2, b"").unwrap();
        let row =
            |label, key, input: Option<&[u8]>| Drawn { label, key, input: input.map(Box::from) };
        assert_eq!(
            store.list_drawn(3 * 4).unwrap(),
            [
                row(Label::Pass, 2, Some(b"")),
                row(Label::Pass, 3, None),
                row(Label::Fail, 1, Some(b"four"))
            ]
        );
        assert_eq!(store.list_drawn(3 * 5).unwrap()[1], row(Label::Pass, 3, Some(&[0; 5])));
    }
}
