//! Tests of the whole command, on the harnesses in `harnesses/` and on crates made for the purpose.

mod campaigns;
mod datasets;
mod errors;
mod faults;
mod kinds;
mod oracles;
mod packages;
mod plugin;
mod sanitizers;
mod search;
mod snapshots;
mod tool;
mod traces;
mod versions;
