//! A kind of the user's own, whose key separates findings.

use std::borrow::Cow;

use oraclefuzz::{Evidence, Judgement, Verdict, check, subject, target};

/// Judges that a list is another, sorted.
struct SortOf<'a>(&'a [u8], &'a [u8]);

impl SortOf<'_> {
    fn fault(&self) -> Option<&'static str> {
        let lost = self.0.len() != self.1.len();
        lost.then_some("length").or((!self.1.is_sorted()).then_some("order"))
    }
}

impl Judgement for SortOf<'_> {
    fn verdict(&self) -> Verdict {
        self.fault().is_none().into()
    }

    fn key(&self) -> Cow<'_, str> {
        self.fault().unwrap_or_default().into()
    }

    fn explain(&self, evidence: &mut Evidence) {
        evidence.value("sorted", self.1);
    }
}

/// The bugs: it sorts as if signed, and drops repeats.
fn sort(bytes: &[u8]) -> Vec<u8> {
    let mut sorted = bytes.to_vec();
    sorted.sort_by_key(|&byte| if kinds::buggy() { i16::from(byte as i8) } else { byte.into() });
    sorted.dedup_by(|a, b| kinds::buggy() && a == b);
    sorted
}

target!(|bytes: &[u8]| {
    check!("sorts", SortOf(bytes, &subject(|| sort(bytes))));
    check!(
        "a key for each input",
        (!kinds::buggy()).keyed(format_args!("{bytes:?}")).with("length", bytes.len())
    );
});
