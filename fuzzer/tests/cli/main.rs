//! Tests of the whole command, on the harnesses in `harnesses/` and on crates made for the purpose.

mod campaigns;
mod datasets;
mod disk;
mod errors;
mod faults;
mod kinds;
mod learning;
mod oracles;
mod packages;
mod plugin;
mod regressions;
mod reports;
mod review;
mod running;
mod sanitizers;
mod search;
mod settings;
mod signals;
mod snapshots;
mod suppressions;
mod tool;
mod traces;
mod triage;
mod versions;
