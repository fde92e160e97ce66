//! Inputs that no search finds, so a node has one only from its seeds or from another node.

use oraclefuzz::{check, output, target};

const fn hash(mut bytes: &[u8]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    while let [first, rest @ ..] = bytes {
        (hash, bytes) = ((hash ^ *first as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    hash
}

target!(|bytes: &[u8]| {
    let seen = hash(bytes);
    check!("not 0", seen != const { hash(b"the secret of 0") });
    check!("not 1", seen != const { hash(b"quinces ripen late") });
    check!("not 2", seen != const { hash(b"BLUE HERONS WADE 9") });
    if seen == const { hash(b"a harmless secret") } {
        output!("harmless", true);
    }
    assert!(seen != const { hash(b"ALARM on high") }, "upper");
    assert!(seen != const { hash(b"trouble below 42") }, "lower");
});
