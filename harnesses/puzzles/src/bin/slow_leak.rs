//! Inputs that start with `L` leak a little, and all others are innocent. With `EVERY_INPUT` set,
//! each input is remembered once instead, so that none leaks when it is repeated.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{LazyLock, Mutex};

use oraclefuzz::{check, target};

static EVERY_INPUT: LazyLock<bool> = LazyLock::new(|| std::env::var_os("EVERY_INPUT").is_some());
static CACHE: Mutex<BTreeMap<Vec<u8>, Vec<u8>>> = Mutex::new(BTreeMap::new());

target!(|data: &[u8]| {
    if *EVERY_INPUT {
        CACHE.lock().unwrap().entry(data.to_vec()).or_insert_with(|| vec![1; 1000]);
    } else if data.starts_with(b"L") {
        black_box(vec![1_u8; 2000].leak());
    }
    check!("is short", data.len() <= 4096);
});
