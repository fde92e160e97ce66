//! Reads a crate's constants from its LLVM IR, for the mutations to use.
//!
//! A run reports comparisons of 1, 2, 4 and 8 bytes only. It shows no divisor, offset or float, and
//! rustc makes one integer of any array of up to 16 bytes, so `data == b"magic"` would go unseen.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Of the files that hold them. It changes when [`Constants`] does.
pub const EXTENSION: &str = "constants-2";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constants {
    /// Those of comparisons that no run reports, as an input would hold them.
    pub unseen: BTreeSet<Vec<u8>>,
    /// The magnitudes of those that are compared with, added or multiplied by.
    pub integers: BTreeSet<u128>,
    pub divisors: BTreeSet<u128>,
    /// As the bits of an `f64`.
    pub floats: BTreeSet<u64>,
}

impl Constants {
    pub fn merge(mut self, other: Self) -> Self {
        self.unseen.extend(other.unseen);
        self.integers.extend(other.integers);
        self.divisors.extend(other.divisors);
        self.floats.extend(other.floats);
        self
    }

    /// Takes the constant of a line such as `%5 = icmp eq i24 %4, 8026746, !dbg !12`.
    fn take(&mut self, line: &str) -> Option<()> {
        let (operation, rest) = line.strip_prefix("  %")?.split_once(" = ")?.1.split_once(' ')?;
        let (operand, rest) = rest.split_once(", ")?;
        let constant = rest.split(',').next()?;
        if ["fcmp", "fadd", "fsub", "fmul", "fdiv", "frem"].contains(&operation) {
            let bits = match constant.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok()?,
                None => constant.parse::<f64>().ok()?.to_bits(),
            };
            return self.floats.insert(bits).then_some(());
        }
        let value: i128 = constant.parse().ok()?;
        let magnitude = value.unsigned_abs();
        match operation {
            "udiv" | "sdiv" | "urem" | "srem" if magnitude > 1 => {
                _ = self.divisors.insert(magnitude)
            }
            "icmp" | "add" | "sub" | "mul" => {}
            _ => return None,
        }
        // Mutations reach a small number by themselves.
        self.integers.extend((magnitude > 16).then_some(magnitude));
        let bits: usize =
            operand.split(' ').find_map(|word| word.strip_prefix('i')?.parse().ok())?;
        let is_unseen = bits.is_multiple_of(8) && bits <= 128 && ![8, 16, 32, 64].contains(&bits);
        if operation == "icmp" && is_unseen && magnitude > 0xffff {
            self.unseen.insert(value.to_le_bytes()[..bits / 8].to_vec());
        }
        Some(())
    }
}

/// Reads the IR at `ir`, and leaves only its constants, beside it.
pub fn extract(ir: &Path) -> io::Result<()> {
    let mut constants = Constants::default();
    for line in BufReader::new(File::open(ir)?).split(b'\n') {
        std::str::from_utf8(&line?).ok().and_then(|line| constants.take(line));
    }
    let bytes = postcard::to_stdvec(&constants).map_err(io::Error::other)?;
    fs::write(ir.with_extension(EXTENSION), bytes)?;
    fs::remove_file(ir)
}

/// The constants that were left for the crate whose files are named `stem`.
pub fn read(deps: &Path, stem: &str) -> Constants {
    // Build scripts and proc-macros have none.
    let bytes = fs::read(ir_path(deps, stem).with_extension(EXTENSION)).unwrap_or_default();
    postcard::from_bytes(&bytes).unwrap_or_default()
}

pub fn ir_path(deps: &Path, stem: &str) -> PathBuf {
    deps.join(format!("{stem}.ll"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(lines: &[&str]) -> Constants {
        let mut constants = Constants::default();
        lines.iter().for_each(|line| _ = constants.take(&format!("  %5 = {line}")));
        constants
    }

    #[test]
    fn only_wide_constants_of_unreported_widths_are_unseen() {
        let read = of(&[
            "icmp eq i24 %4, 6513249, !dbg !12",
            "icmp samesign ult i40 %x, -4294967296",
            "icmp eq i32 %4, 6513250",
            "icmp eq i128 %4, 0",
            "icmp eq i24 %4, %3",
        ]);
        assert_eq!(read.unseen, [b"abc".to_vec(), b"\0\0\0\0\xff".to_vec()].into());
    }

    #[test]
    fn offsets_divisors_and_floats_are_taken_and_addresses_are_not() {
        let read = of(&[
            "add nsw i32 %c, -44032, !dbg !7",
            "urem i64 %n, 10",
            "mul i64 %n, 86400, !dbg !9",
            "getelementptr inbounds i8, ptr %p, i64 4000",
            "fcmp olt double %x, 5.000000e-01, !dbg !3",
            "fmul float %x, 0x4000000000000000",
        ]);
        assert_eq!((read.integers, read.divisors), ([44032, 86400].into(), [10].into()));
        assert_eq!(read.floats, [0.5, 2.0].map(f64::to_bits).into());
    }
}
