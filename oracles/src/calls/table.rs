//! Works out which entries can be called and which make each type, and chooses among them.

use super::kind::{Kind, Part};
use super::lessons::Lesson;
use super::protocol::{ITERATOR_STEPS, Role, function_of};

/// Each entry has this many points on a [`Ring`], which evens out the entries' shares.
const POINTS: u64 = 8;

/// What one entry takes and gives, and what has been learned about it.
#[derive(Debug)]
pub struct Shape {
    pub name: &'static str,
    pub role: Role,
    /// The types without which the entry cannot be called.
    pub needs: Vec<&'static Kind>,
    pub parts: Vec<Part>,
    /// Whether the entry takes one value, and nothing else but the steps through an iterator.
    pub takes_one: bool,
    /// Whether the entry takes a range of positions.
    pub takes_span: bool,
    pub is_dropped: bool,
    /// The limit on the numbers in each argument.
    pub limits: Vec<Option<u64>>,
    /// The wordings of the panics that are no findings.
    pub expected: Vec<String>,
}

impl Shape {
    /// Returns the shape of an entry with these `arguments`, before its needs and parts are known.
    pub fn new(
        name: &'static str,
        role: Role,
        arguments: &[[&str; 2]],
        lessons: &[Lesson],
    ) -> Self {
        let (needs, parts, expected) = Default::default();
        let mut shape = Self {
            name,
            role,
            needs,
            parts,
            takes_one: arguments.iter().filter(|[name, _]| *name != ITERATOR_STEPS).count() == 1,
            takes_span: arguments
                .iter()
                .any(|[_, ty]| ty.replace(' ', "").contains("Range<usize>")),
            is_dropped: false,
            limits: vec![None; arguments.len()],
            expected,
        };
        for lesson in lessons {
            match lesson {
                Lesson::Drop { entry } => shape.is_dropped |= entry == name,
                Lesson::Expect { function, wording } if function == function_of(name) => {
                    shape.expected.push(wording.clone())
                }
                Lesson::Limit { function, argument, limit } if function == function_of(name) => {
                    if let Some(at) = arguments.iter().position(|[name, _]| name == argument) {
                        shape.limits[at] = Some(*limit);
                    }
                }
                _ => {}
            }
        }
        shape
    }
}

/// Maps a selector to an entry by the hashes of the entries' names. Adding or removing an entry therefore changes the
/// meaning of few inputs, and a corpus outlives an edit of the table.
#[derive(Debug, Default)]
struct Ring(Vec<(u64, usize)>);

impl Ring {
    fn new(shapes: &[Shape], entries: impl Iterator<Item = usize>) -> Self {
        let points = entries.flat_map(|entry| {
            let hash = shapes[entry].name.bytes().fold(0, |hash, byte| mix(hash ^ u64::from(byte)));
            (0..POINTS).map(move |point| (mix(hash ^ point), entry))
        });
        let mut points = Vec::from_iter(points);
        points.sort_unstable();
        Self(points)
    }

    fn choose(&self, selector: u16) -> Option<usize> {
        let wanted = mix(selector.into());
        self.0
            .get(self.0.partition_point(|point| point.0 < wanted))
            .or(self.0.first())
            .map(|point| point.1)
    }
}

/// Scatters numbers. Stored inputs depend on this function, so std's hashers, which may change, cannot stand in for it.
fn mix(number: u64) -> u64 {
    let product = u128::from(number ^ 0x5851_F42D_4C95_7F2D) * 0x9E37_79B9_7F4A_7C15;
    ((product >> 64) as u64 ^ product as u64).wrapping_mul(0xD134_2543_DE82_EF95)
}

/// The entries that make and observe one type.
#[derive(Debug)]
struct Uses {
    kind: &'static Kind,
    /// The makers that need the fewest further calls. Choosing only among these always comes to an end.
    simplest: Ring,
    makers: Ring,
    observers: Vec<usize>,
    /// The laws about one value of the type.
    invariants: Vec<usize>,
    /// The entries that say whether a value of the type is huge.
    guards: Vec<usize>,
}

#[derive(Debug)]
pub struct Table {
    pub shapes: Vec<Shape>,
    callable: Ring,
    /// One item for each type that can be made.
    uses: Vec<Uses>,
}

impl Table {
    pub fn new(shapes: Vec<Shape>) -> Self {
        let mut table = Self { shapes, callable: Ring::default(), uses: Vec::new() };
        // Each round finds the types that can be made from those of the earlier rounds.
        let callable = loop {
            let callable =
                Vec::from_iter((0..table.shapes.len()).filter(|&it| table.lacking(it).is_none()));
            let known = table.uses.len();
            for part in callable.iter().flat_map(|&it| &table.shapes[it].parts) {
                if table.uses_of(part.kind).is_none() {
                    let (kind, simplest) = (part.kind, makers(&table.shapes, &callable, part.kind));
                    table.uses.push(Uses {
                        kind,
                        simplest,
                        makers: Ring::default(),
                        observers: Vec::new(),
                        invariants: Vec::new(),
                        guards: Vec::new(),
                    });
                }
            }
            if table.uses.len() == known {
                break callable;
            }
        };
        let shapes = &table.shapes;
        for uses in &mut table.uses {
            let about_it = |has_role: fn(Role) -> bool| {
                let fits = |it: &Shape| {
                    has_role(it.role)
                        && it.takes_one
                        && matches!(it.needs[..], [only] if only.is(uses.kind))
                };
                callable.iter().copied().filter(|&it| fits(&shapes[it])).collect()
            };
            [uses.observers, uses.invariants, uses.guards] =
                [|role| role == Role::Observer, Role::is_law, |role| role == Role::Huge]
                    .map(about_it);
            uses.makers = makers(shapes, &callable, uses.kind);
        }
        Self {
            callable: Ring::new(
                shapes,
                callable.into_iter().filter(|&it| shapes[it].role != Role::Huge),
            ),
            ..table
        }
    }

    fn uses_of(&self, kind: &Kind) -> Option<&Uses> {
        self.uses.iter().find(|uses| uses.kind.is(kind))
    }

    /// Returns a type that `entry` needs and that no entry can make.
    pub fn lacking(&self, entry: usize) -> Option<&'static Kind> {
        self.shapes[entry].needs.iter().copied().find(|kind| self.uses_of(kind).is_none())
    }

    pub fn choose(&self, selector: u16) -> Option<usize> {
        self.callable.choose(selector)
    }

    /// Chooses an entry that makes a `kind`, among all of them or among the simplest.
    pub fn maker(&self, kind: &Kind, is_any: bool, selector: u8) -> Option<usize> {
        let uses = self.uses_of(kind)?;
        (if is_any { &uses.makers } else { &uses.simplest }).choose(selector.into())
    }

    pub fn observers(&self, kind: &Kind) -> &[usize] {
        self.uses_of(kind).map_or(&[], |uses| &uses.observers)
    }

    pub fn guards(&self, kind: &Kind) -> &[usize] {
        self.uses_of(kind).map_or(&[], |uses| &uses.guards)
    }

    pub fn invariants(&self, kind: &Kind) -> &[usize] {
        self.uses_of(kind).map_or(&[], |uses| &uses.invariants)
    }
}

fn makers(shapes: &[Shape], callable: &[usize], kind: &Kind) -> Ring {
    Ring::new(
        shapes,
        callable
            .iter()
            .copied()
            .filter(|&it| shapes[it].parts.iter().any(|part| part.kind.is(kind))),
    )
}
