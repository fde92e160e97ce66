//! Each first byte leads to a label in another way.

use oraclefuzz::{assume, check, output, target};

fn helper(holds: bool) {
    assume!(holds);
}

target!(|(way, text): (u8, &str)| {
    output!("text", text);
    match way {
        b'p' => check!("plain", true),
        b'f' => check!("plain", false, "{text}"),
        b'r' => {
            check!("plain", true);
            assume!(false);
        }
        b'b' => {
            check!("before the assumption", false);
            assume!(false);
        }
        b'h' => {
            helper(false);
            check!("after the assumption", false);
        }
        _ => {}
    }
});
