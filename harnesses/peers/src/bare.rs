//! With no engine and no coverage: runs a recording's inputs for a while, and prints the rate.

use std::hint::black_box;
use std::time::{Duration, Instant};

const AT_LEAST: Duration = Duration::from_secs(2);

pub fn time(run: impl Fn(&[u8]) -> bool) {
    crate::silence_panics();
    let inputs = crate::recording::inputs("RECORDING");
    let (started, mut runs) = (Instant::now(), 0);
    while started.elapsed() < AT_LEAST {
        inputs.iter().for_each(|input| _ = black_box(run(black_box(input))));
        runs += inputs.len();
    }
    println!("{}", runs as f64 / started.elapsed().as_secs_f64());
}

#[macro_export]
macro_rules! target {
    ($closure:expr) => {
        fn main() {
            $crate::bare::time(|bytes| $crate::decode_and_run(bytes, $closure));
        }
    };
}
