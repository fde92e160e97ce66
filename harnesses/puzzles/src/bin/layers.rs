//! A deep failure behind a shallow one, beside one that always fails and one that never does.

use oraclefuzz::{check, check_eq, target};

target!(|data: &[u8]| {
    check!("always", false);
    check_eq!("never", data.len(), data.iter().map(|_| 1).sum::<usize>());
    if let Some(rest) = data.strip_prefix(b"shallow") {
        check_eq!("shallow", rest.len(), usize::MAX, "after {} bytes", data.len() - rest.len());
        check!("deep", !rest.starts_with(b"and deep"));
    }
});
