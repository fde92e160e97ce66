//! Makes a generator's choices from the bytes of the current input.
//!
//! Each function that returns an `Option` gives `None` if the generator should choose by itself. The generic functions
//! are compiled into the test, with coverage, and so only pass their type's name on.

mod reader;

use std::any::{Any, type_name};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ptr, slice};

use self::reader::{Items, Reader};

/// The most values that [`cached`] keeps.
const MOST_CACHED: usize = 4096;

/// Whether an input only seeds the generators' own ways of choosing. The benchmarks compare with such a blind search.
pub static IS_BLIND: AtomicBool = AtomicBool::new(false);

struct State {
    input: &'static [u8],
    reader: Reader<'static>,
    /// Whether a value is being generated.
    is_choosing: bool,
}

const IDLE: State = State { input: &[], reader: Reader::new(&[]), is_choosing: false };

thread_local! {
    /// Whether any case has read its input. The driver resets it.
    pub static HAS_READ: Cell<bool> = const { Cell::new(false) };
    static STATE: RefCell<State> = const { RefCell::new(IDLE) };
    static CACHE: RefCell<BTreeMap<String, &'static dyn Any>> = const { RefCell::new(BTreeMap::new()) };
}

/// Has `input` make all choices during `case`.
pub(crate) fn with_input<T>(input: &[u8], case: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            let State { input, reader, .. } = STATE.replace(IDLE);
            HAS_READ.set(HAS_READ.get() || reader.has_read(input));
        }
    }
    // SAFETY: `Reset` forgets the input before its lifetime ends.
    let input = unsafe { &*ptr::from_ref(input) };
    let reader = if IS_BLIND.load(Relaxed) { Reader::blind(input) } else { Reader::new(input) };
    STATE.set(State { input, reader, is_choosing: true });
    let _reset = Reset;
    case()
}

pub(crate) fn set_choosing(on: bool) {
    STATE.with_borrow_mut(|state| state.is_choosing = on);
}

fn choose<T>(read: impl FnOnce(&mut Reader<'_>) -> T) -> Option<T> {
    STATE.with_borrow_mut(|state| state.is_choosing.then(|| read(&mut state.reader)))
}

/// Returns the whole input, for a generator that reads bytes itself. It is valid until the case ends.
#[inline(never)]
pub fn input() -> &'static [u8] {
    HAS_READ.set(true);
    STATE.with_borrow(|state| state.input)
}

/// Returns whether a value is being generated.
#[inline(never)]
pub fn is_choosing() -> bool {
    choose(|_| ()).is_some()
}

/// Returns whether a value is being generated, and whether its lengths, text and numbers should stand in the input as they are.
#[inline(never)]
pub fn is_literal() -> bool {
    is_choosing() && !IS_BLIND.load(Relaxed)
}

/// Fills `bytes`, in place of a random generator. Returns false if no value is being generated.
#[inline(never)]
pub fn fill(bytes: &mut [u8]) -> bool {
    choose(|reader| bytes.fill_with(|| reader.byte())).is_some()
}

/// Returns a seed that is not zero, for a generator that must give the same numbers each time that it is cloned.
#[inline(never)]
pub fn seed() -> Option<[u8; 16]> {
    choose(|reader| reader.seed())
}

/// Notes that a filter has refused a value. Returns whether another try is worth its time.
#[inline(never)]
pub fn may_retry() -> bool {
    choose(|reader| reader.may_retry()) == Some(true)
}

/// Returns the position of one of `weights` that is not zero.
#[inline(never)]
pub fn weighted(weights: &mut dyn Iterator<Item = u32>) -> usize {
    let weights = Vec::from_iter(weights);
    choose(|reader| reader.weighted(&weights)).unwrap_or(0)
}

/// Returns a character of `ranges`.
#[inline(never)]
pub fn char_in(ranges: &[RangeInclusive<char>]) -> Option<char> {
    choose(|reader| reader.char_in(ranges)).flatten()
}

/// Returns whether a list gets one more item of the type `T`, which the strategy `S` generates.
#[inline(always)]
pub fn has_more<T, S: ?Sized>() -> bool {
    has_more_of(type_name::<T>(), type_name::<S>())
}

#[inline(never)]
fn has_more_of(item: &str, strategy: &str) -> bool {
    // proptest builds a string from a list of pieces, each of which is the bytes of a character.
    let is_piece = strategy.ends_with("RegexGeneratorStrategy<alloc::vec::Vec<u8>>");
    let items = match item {
        "u8" => Items::Bytes,
        _ if item == "char" || is_piece => Items::Text,
        _ => Items::Other,
    };
    choose(|reader| reader.has_more(items)) == Some(true)
}

/// Returns any value of `T`, if that is an integer, a float, `bool` or `char`.
#[inline(always)]
pub fn any<T>() -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the bytes are initialised, and `write_any` leaves a valid value of the named type.
    unsafe {
        let bytes = slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>());
        write_any(type_name::<T>(), bytes).then(|| value.assume_init())
    }
}

#[inline(never)]
fn write_any(name: &str, bytes: &mut [u8]) -> bool {
    let bits = match name {
        "bool" => choose(|reader| u128::from(reader.byte() & 1)),
        "char" => char_in(&['\0'..=char::MAX]).map(u128::from),
        _ => return Number::named(name).is_some() && fill(bytes),
    };
    bits.map(|bits| bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()])).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unsigned,
    Signed,
    Float,
}

impl Number {
    fn named(name: &str) -> Option<Self> {
        match name {
            "u8" | "u16" | "u32" | "u64" | "u128" | "usize" => Some(Self::Unsigned),
            "i8" | "i16" | "i32" | "i64" | "i128" | "isize" => Some(Self::Signed),
            "f32" | "f64" => Some(Self::Float),
            // proptest wraps the floats of a range in types of its own.
            _ => (name.starts_with("proptest::")
                && (name.ends_with("F32U") || name.ends_with("F64U")))
            .then_some(Self::Float),
        }
    }
}

/// Returns a number from `low` to `high`, if `T` is a type of number and there is such a number.
#[inline(always)]
pub fn between<T>(low: &T, high: &T, is_inclusive: bool) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let (ends, out) = ([low, high].map(|end| ptr::from_ref(end).cast()), value.as_mut_ptr().cast());
    // SAFETY: all three are values of the named type.
    unsafe {
        write_between(type_name::<T>(), size_of::<T>(), ends, is_inclusive, out)
            .then(|| value.assume_init())
    }
}

/// Works like [`between`], if `R` is a `Range` of `T`.
#[inline(always)]
pub fn in_range<T, R>(range: &R) -> Option<T> {
    // SAFETY: the names show that the two types are the same.
    let range = (type_name::<R>() == type_name::<Range<T>>())
        .then(|| unsafe { &*ptr::from_ref(range).cast::<Range<T>>() })?;
    between(&range.start, &range.end, false)
}

/// # Safety
///
/// `ends` and `out` must point to values of the type `name`, which has `size` bytes.
#[inline(never)]
unsafe fn write_between(
    name: &str,
    size: usize,
    ends: [*const u8; 2],
    is_inclusive: bool,
    out: *mut u8,
) -> bool {
    let Some(kind) = Number::named(name) else { return false };
    let [low, high] = ends.map(|end| {
        let mut bytes = [0; 16];
        // SAFETY: a number has at most 16 bytes, and no padding.
        unsafe { end.copy_to_nonoverlapping(bytes.as_mut_ptr(), size) };
        let (bits, unused) = (u128::from_le_bytes(bytes), 128 - 8 * size);
        if kind == Number::Signed { ((bits << unused) as i128 >> unused) as u128 } else { bits }
    });
    let bits = choose(|reader| match kind {
        Number::Float => reader.float(size, [low, high], is_inclusive),
        _ => reader.integer(kind == Number::Signed, [low, high], is_inclusive),
    });
    // SAFETY: `out` has room for `size` bytes.
    let write = |bits: u128| unsafe { out.copy_from(bits.to_le_bytes().as_ptr(), size) };
    bits.flatten().map(write).is_some()
}

/// Returns what `make` gave when it was first called for `key`, unless too many values are kept already.
pub fn cached<T: Any>(key: &str, make: impl FnOnce() -> T) -> Option<&'static T> {
    let mut make = Some(make);
    cached_any(key, &mut || Some(Box::new(make.take()?())))?.downcast_ref()
}

#[inline(never)]
fn cached_any(
    key: &str,
    make: &mut dyn FnMut() -> Option<Box<dyn Any>>,
) -> Option<&'static dyn Any> {
    let (known, len) = CACHE.with_borrow(|cache| (cache.get(key).copied(), cache.len()));
    if known.is_some() || len >= MOST_CACHED {
        return known;
    }
    let value = &*Box::leak(make()?);
    CACHE.with_borrow_mut(|cache| cache.insert(key.to_owned(), value));
    Some(value)
}
