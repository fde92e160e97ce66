//! Finds the functions of a library from which a given one can be reached, without running any.
//!
//! The library is linked with `--emit-relocs`, so each reference to a function or to data is still listed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind,
};

/// Returns the start of each function or variable that refers to the symbol `goal`, however indirectly. The starts are
/// counted from the symbol `origin`, and wrap around.
pub fn leading_to(library: &Path, goal: &str, origin: &str) -> Result<BTreeSet<u64>> {
    let bytes = fs::read(library).context("cannot read the built tests")?;
    let file = object::File::parse(&*bytes).map_err(anyhow::Error::msg)?;
    let address = |name| Some(file.symbol_by_name(name)?.address());
    let Some((goal, origin)) = address(goal).zip(address(origin)) else {
        return Ok(BTreeSet::new());
    };
    let mut starts =
        BTreeSet::from_iter(file.symbols().filter(|it| it.size() > 0).map(|it| it.address()));
    let mut references = Vec::new();
    for section in file.sections() {
        let is_code = section.kind() == SectionKind::Text;
        if !is_code && !section.name().is_ok_and(|it| it.starts_with(".data")) {
            continue;
        }
        // An instruction of x86 counts from the end of its four bytes of address.
        let bias = if is_code && file.architecture() == Architecture::X86_64 { 4 } else { 0 };
        for (from, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let Ok(symbol) = file.symbol_by_index(index) else { continue };
            let is_unnamed = symbol.kind() == SymbolKind::Section;
            let offset = if is_unnamed { relocation.addend() + bias } else { 0 };
            let to = symbol.address().wrapping_add_signed(offset);
            // A table of methods has no symbol, and so is known only by the references to it.
            starts.extend((is_code && symbol.kind() != SymbolKind::Text).then_some(to).filter(
                |_| {
                    let section =
                        symbol.section_index().and_then(|it| file.section_by_index(it).ok());
                    section.is_some_and(|it| it.kind() != SectionKind::Text)
                },
            ));
            references.push((from, to));
        }
    }
    let start = |address: u64| starts.range(..=address).next_back().copied().unwrap_or(0);
    let mut referrers = BTreeMap::<u64, Vec<u64>>::new();
    for (from, to) in references {
        referrers.entry(start(to)).or_default().push(start(from));
    }
    let (mut found, mut waiting) = (BTreeSet::new(), vec![goal]);
    while let Some(next) = waiting.pop() {
        waiting
            .extend(referrers.remove(&next).into_iter().flatten().filter(|it| found.insert(*it)));
    }
    Ok(found.into_iter().map(|start| start.wrapping_sub(origin)).collect())
}
