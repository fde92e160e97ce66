//! Prints a great deal, with control characters, and aborts on `x`.

use oraclefuzz::{check, target};

target!(|data: &[u8]| {
    println!("{}", "noise ".repeat(5000));
    eprintln!("\x1b[2J\x07last words for {}", data.escape_ascii());
    if data == b"x" {
        std::process::abort();
    }
    check!("is not y", data != b"y");
});
