//! A shell as the reference. With `TROUBLE=exit` or `TROUBLE='sleep 60'`, it fails to answer for 0.

use std::time::Duration;

use oraclefuzz::program::Program;
use oraclefuzz::{check, diff, subject, target};

const SCRIPT: &str = r#"while read -r n; do [ "$n" = 0 ] && $TROUBLE; echo $((n / 4)); done"#;
static SHELL: Program = Program::new("sh", &["-c", SCRIPT]).timeout(Duration::from_secs(2));

/// The bug: a shift rounds down, and division towards zero.
fn quarter(n: i16) -> i16 {
    if kinds::buggy() { n >> 2 } else { n / 4 }
}

target!(|n: i16| {
    let ours = subject(|| quarter(n)).to_string();
    check!("divides as the shell does", SHELL.ask(&n.to_string()).map(|theirs| diff(ours, theirs)));
});
