//! Tests of the whole command, on the harnesses in `harnesses/` and on crates made for the purpose.

mod campaigns;
mod datasets;
mod errors;
mod faults;
mod oracles;
mod packages;
mod plugin;
mod search;
mod tool;
mod traces;
