//! Finds the constants that a crate compares with out of the engine's sight.
//!
//! LLVM reports comparisons of 1, 2, 4 and 8 bytes only. But rustc makes one integer of any array
//! of up to 16, so `data == b"magic"` would go unseen, as would a `u128`. Their constants are read
//! from the crate's LLVM IR instead.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

/// Reads the IR at `ir`, and leaves only its constants, beside it.
pub fn extract(ir: &Path) -> io::Result<()> {
    let mut constants = BTreeSet::new();
    for line in BufReader::new(File::open(ir)?).split(b'\n') {
        constants.extend(std::str::from_utf8(&line?).ok().and_then(constant));
    }
    fs::write(
        ir.with_extension("constants"),
        postcard::to_stdvec(&constants).map_err(io::Error::other)?,
    )?;
    fs::remove_file(ir)
}

/// The constants that were left for the crate whose files are named `stem`.
pub fn read(deps: &Path, stem: &str) -> Vec<Vec<u8>> {
    // Build scripts and proc-macros have none.
    let bytes = fs::read(ir_path(deps, stem).with_extension("constants")).unwrap_or_default();
    postcard::from_bytes(&bytes).unwrap_or_default()
}

pub fn ir_path(deps: &Path, stem: &str) -> PathBuf {
    deps.join(format!("{stem}.ll"))
}

/// The bytes in a line such as `%5 = icmp eq i24 %4, 8026746, !dbg !12`.
fn constant(line: &str) -> Option<Vec<u8>> {
    let (_, comparison) = line.strip_prefix("  %")?.split_once(" = icmp ")?;
    let (operand, rest) = comparison.split_once(", ")?;
    let bits: usize = operand.split(' ').find_map(|word| word.strip_prefix('i')?.parse().ok())?;
    let value: i128 = rest.split(',').next()?.parse().ok()?;
    let is_unseen = bits.is_multiple_of(8) && bits <= 128 && ![8, 16, 32, 64].contains(&bits);
    // Havoc reaches a small number by itself.
    (is_unseen && value.unsigned_abs() > 0xffff).then(|| value.to_le_bytes()[..bits / 8].to_vec())
}

#[cfg(test)]
mod tests {
    use super::constant;

    #[test]
    fn only_wide_constants_of_unreported_widths_are_taken() {
        assert_eq!(constant("  %5 = icmp eq i24 %4, 6513249, !dbg !12"), Some(b"abc".to_vec()));
        assert_eq!(
            constant("  %a.i = icmp samesign ult i40 %x, -4294967296"),
            Some(b"\0\0\0\0\xff".to_vec())
        );
        for other in [
            "  %5 = icmp eq i32 %4, 6513249",
            "  %5 = icmp eq i128 %4, 0",
            "  %5 = icmp eq i24 %4, %3",
        ] {
            assert_eq!(constant(other), None);
        }
    }
}
