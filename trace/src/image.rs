//! Finds the parts of an instrumented library in memory. These are its coverage counters, its
//! guards, whose addresses identify edges, and its gate, which turns the callbacks on and off.

use std::ffi::c_void;
use std::fmt;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache};
use serde::{Deserialize, Serialize};

use crate::{EdgeId, Error};

/// Identifies one build of a harness. The edge ids of one build mean nothing in another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildId(String);

impl BuildId {
    /// Hashes the library at `path`.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let bytes = fs::read(path).map_err(Error::io("read", path))?;
        Ok(Self(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&bytes))))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Returns whether the harness library at `path` defines its own `malloc` or `free`.
///
/// The C library uses such functions, as it would a program's, only if the process starts with the
/// harness in `LD_PRELOAD`.
pub fn defines_allocator(path: &Path) -> bool {
    exports_any(path, &["malloc", "free"])
}

/// Returns whether the library at `path` exports a symbol with one of these `names`.
pub fn exports_any(path: &Path, names: &[&str]) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    object::File::parse(&file).is_ok_and(|elf| {
        let mut defined = elf.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        defined.any(|symbol| symbol.name().is_ok_and(|name| names.contains(&name)))
    })
}

/// A loaded library that was compiled with coverage.
///
/// Everything is found through the library's ELF sections and not through the compiler's start-up
/// callbacks, which another fuzzer's runtime may own.
#[derive(Debug)]
pub struct Image {
    base: usize,
    span: Range<usize>,
    sections: Vec<(String, Range<usize>)>,
    counters: Range<usize>,
    gate: Option<&'static AtomicU64>,
}

impl Image {
    /// Reads the layout of the library that was loaded from `path`.
    ///
    /// # Safety
    ///
    /// `inside` points into that very library, which is never unloaded.
    pub unsafe fn new(path: &Path, inside: *const c_void) -> Result<Self, Error> {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` takes any address, and all zeros is a valid `Dl_info` if it fails.
        let base = unsafe {
            libc::dladdr(inside, info.as_mut_ptr());
            info.assume_init().dli_fbase.expose_provenance()
        };
        let file = ReadCache::new(File::open(path).map_err(Error::io("open", path))?);
        let elf = object::File::parse(&file).map_err(|cause| Error::library(path, cause))?;
        let at =
            |address: u64, size: u64| base + address as usize..base + (address + size) as usize;
        let sections = elf.sections().filter_map(|section| {
            Some((section.name().ok()?.to_owned(), at(section.address(), section.size())))
        });
        let end = elf.segments().map(|segment| segment.address() + segment.size()).max();
        let mut image = Self {
            base,
            span: at(0, end.unwrap_or(0)),
            sections: sections.collect(),
            counters: 0..0,
            gate: None,
        };
        image.counters = image.section("__sancov_cntrs").unwrap_or_default();
        if base == 0 || image.counters.is_empty() {
            return Err(Error::library(path, "it has no coverage; use `cargo oraclefuzz build`"));
        }
        // SAFETY: the section holds one aligned `u64`, and the library stays loaded.
        image.gate = (image.section("__sancov_gate"))
            .map(|gate| unsafe { &*ptr::with_exposed_provenance(gate.start) });
        Ok(image)
    }

    /// Returns the addresses of the section called `name`.
    pub fn section(&self, name: &str) -> Option<Range<usize>> {
        self.sections.iter().find(|(found, _)| found == name).map(|(_, range)| range.clone())
    }

    /// Returns the one-byte counters that the library increments, one for each edge.
    ///
    /// The subject's threads may write to the counters at any time, so never make a reference from this pointer.
    #[inline]
    pub fn counters(&self) -> *mut [u8] {
        let range = &self.counters;
        ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(range.start), range.len())
    }

    /// Sets every counter to zero.
    pub fn clear_counters(&self) {
        let counters = self.counters();
        // SAFETY: the counters are writable, and their library stays loaded.
        unsafe { counters.cast::<u8>().write_bytes(0, counters.len()) }
    }

    /// Returns a copy of the counters.
    pub fn copy_counters(&self) -> Vec<u8> {
        let mut copy = vec![0; self.counters.len()];
        // SAFETY: the counters' library stays loaded, and the copy is a new allocation of the same length.
        unsafe {
            self.counters().cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len())
        };
        copy
    }

    /// Sets the counters to a `copy` that [`copy_counters`](Self::copy_counters) returned.
    ///
    /// # Panics
    ///
    /// Panics if `copy` does not have one byte for each counter.
    pub fn restore_counters(&self, copy: &[u8]) {
        assert_eq!(copy.len(), self.counters.len(), "the copy is not of this library's counters");
        // SAFETY: the counters are writable, their library stays loaded, and the lengths are equal.
        unsafe { self.counters().cast::<u8>().copy_from(copy.as_ptr(), copy.len()) }
    }

    /// Opens or shuts the gate, which lets the edge and comparison callbacks fire. A function reads
    /// the gate once, on entry, so set the gate between runs. In a library without a gate, the
    /// callbacks always fire.
    pub fn set_gate(&self, open: bool) {
        if let Some(gate) = self.gate {
            gate.store(u64::from(open), Relaxed);
        }
    }

    /// Returns the edge into each instrumented function, with the function's offset in the library.
    pub fn functions(&self) -> Vec<(EdgeId, u32)> {
        const IS_ENTRY: usize = 1;
        self.table(IS_ENTRY)
    }

    /// Returns every edge, with the offset of the block that the edge leads to. Only an unoptimised
    /// build keeps each block in one piece.
    pub fn blocks(&self) -> Vec<(EdgeId, u32)> {
        self.table(0)
    }

    /// Returns the offset of each block, with those of the blocks that follow it and of the functions that it calls by
    /// name. The list is empty unless the library was compiled with LLVM's table of control flow.
    pub fn control_flow(&self) -> Vec<(u32, Vec<u32>)> {
        let Some(table) = self.section("__sancov_cfs") else { return Vec::new() };
        // SAFETY: the section holds addresses, and stays loaded.
        let table: &[usize] = unsafe {
            std::slice::from_raw_parts(
                ptr::with_exposed_provenance(table.start),
                table.len() / size_of::<usize>(),
            )
        };
        // A row is a block, its successors, a zero, its callees and another zero.
        let mut lists = table.split(|&address| address == 0);
        let rows = std::iter::from_fn(|| Some((lists.next()?.split_first()?, lists.next()?)));
        let row = |((block, successors), callees): ((&usize, &[usize]), &[usize])| {
            Some((
                self.offset(*block)?,
                successors.iter().chain(callees).filter_map(|&it| self.offset(it)).collect(),
            ))
        };
        rows.filter_map(row).collect()
    }

    /// Returns the edge and the offset of each row in the compiler's table of edges that has all of
    /// the `wanted` flags.
    fn table(&self, wanted: usize) -> Vec<(EdgeId, u32)> {
        let Some(table) = self.section("__sancov_pcs") else { return Vec::new() };
        // SAFETY: the section holds an address and its flags for each edge, and stays loaded.
        let table: &[[usize; 2]] = unsafe {
            let len = table.len() / size_of::<[usize; 2]>();
            std::slice::from_raw_parts(ptr::with_exposed_provenance(table.start), len)
        };
        // An archive built with `-fsanitize=fuzzer-no-link` is linked last. Its edges have rows but
        // never appear in traces, so those rows are left out.
        let traced =
            self.section("__sancov_guards").map_or(usize::MAX, |it| it.len() / size_of::<u32>());
        let rows = (0..).zip(table).take(traced).filter(|(_, [_, flags])| flags & wanted == wanted);
        rows.filter_map(|(id, &[at, _])| Some((EdgeId(id), self.offset(at)?))).collect()
    }

    /// Converts an address in memory to an offset in the library. Returns `None` if the address
    /// lies outside the library.
    pub fn offset(&self, address: usize) -> Option<u32> {
        self.span.contains(&address).then(|| (address - self.base) as u32)
    }

    pub(crate) fn base(&self) -> usize {
        self.base
    }

    /// Returns the address of the first guard, or 0 if the library has no guards.
    pub(crate) fn guards(&self) -> usize {
        self.section("__sancov_guards").map_or(0, |guards| guards.start)
    }
}
