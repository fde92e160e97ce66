//! Starts a process that would outlive it.

use std::process::{Child, Command};
use std::sync::OnceLock;

use oraclefuzz::{check, target};

static CHILD: OnceLock<Child> = OnceLock::new();

target!(|_data: &[u8]| {
    CHILD.get_or_init(|| Command::new("sleep").arg("100").spawn().unwrap());
    check!("has a child", CHILD.get().is_none());
});
