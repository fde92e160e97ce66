//! A thousand findings: ten oracles with a hundred keys each.

use oraclefuzz::{Judgement, check, subject, target};

macro_rules! checks {
    ($oracle:ident, $key:ident: $($name:literal)*) => {
        $(check!($name, ($name.as_bytes()[0] - b'0' != $oracle).keyed($key));)*
    };
}

target!(|(oracle, key): (u8, u8)| {
    let key = subject(|| subjects::scramble(key)) % 100;
    checks!(oracle, key: "0" "1" "2" "3" "4" "5" "6" "7" "8" "9");
});
