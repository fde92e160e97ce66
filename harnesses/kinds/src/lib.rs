//! The switch between each puzzle and its fixed twin.

use std::sync::LazyLock;

/// Whether the planted bug is there.
pub fn buggy() -> bool {
    static BUGGY: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FIXED").is_none());
    *BUGGY
}
