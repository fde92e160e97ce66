//! Writes a claim in words, and as Rust code.

use super::{Claim, Datum, Op, Part, Shape, Term, Var};

/// How the Rust code of a claim converts its values. A run shows values but not their types, so the
/// compiler is offered each form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cast {
    /// Uses the values as they are.
    #[default]
    Plain,
    /// Suits numbers of two types, or lists of two kinds.
    Wide,
    /// Converts as `Wide` does, and also suits references.
    Owned,
    /// Compares numbers as `f64`, and two values for equality item by item.
    Float,
    /// Compares `Debug` text, for types that are alike only in how they print.
    Printed,
}

impl Cast {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Wide, Self::Owned, Self::Float, Self::Printed];
}

impl Op {
    fn sign(self) -> &'static str {
        match self {
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Equal => "==",
            Self::AtLeast => ">=",
            Self::Greater => ">",
        }
    }
}

/// Writes a linear claim. `equals` is the sign between its sides, and `term` writes one term.
fn equation(
    terms: &[(i64, Term)],
    constant: i64,
    equals: &str,
    term: impl Fn(&Term) -> String,
) -> String {
    let multiple = |(times, it): &(i64, Term)| match times.unsigned_abs() {
        1 => (*times, term(it)),
        size => (*times, format!("{size} * {}", term(it))),
    };
    let mut parts = Vec::from_iter(terms.iter().map(multiple));
    parts.extend((constant != 0).then(|| (constant, constant.unsigned_abs().to_string())));
    // `b - a` reads better than `-a + b`.
    parts[1..].sort_by_key(|(times, _)| *times < 0);
    let joined = |(nth, (times, text)): (usize, (i64, String))| match (nth, times < 0) {
        (0, _) => format!("{text} {equals} "),
        (1, is_negative) => format!("{}{text}", if is_negative { "-" } else { "" }),
        (_, is_negative) => format!(" {} {text}", if is_negative { '-' } else { '+' }),
    };
    parts.into_iter().enumerate().map(joined).collect()
}

impl Claim {
    /// Returns the claim in words, which are also the name of its `check!`. `name` names a
    /// variable.
    pub fn in_words(&self, name: &dyn Fn(&Var) -> String) -> String {
        let term = |term: &Term| match term {
            Term::Value(var) => name(var),
            Term::Len(var) => format!("length of {}", name(var)),
            Term::Each(var) => format!("each of {}", name(var)),
        };
        let sign = |op: &Op| if *op == Op::Equal { "=" } else { op.sign() };
        match self {
            Self::Bound(it, op, limit) => format!("{} {} {}", term(it), sign(op), limit),
            Self::Compare(left, op, right) => {
                format!("{} {} {}", term(left), sign(op), term(right))
            }
            Self::Linear(terms, constant) => equation(terms, *constant, "=", term),
            Self::Follows(machine) => {
                format!("{} follows its state machine", name(&machine.events.value))
            }
            Self::NotAll(claims) => {
                let way_out = |(claim, is_true): &(Self, bool)| {
                    format!("{}{}", if *is_true { "not " } else { "" }, claim.in_words(name))
                };
                Vec::from_iter(claims.iter().map(way_out)).join(", or ")
            }
            Self::Is(var, Shape::Ascii) => format!("{} is ASCII", name(var)),
            Self::Is(var, Shape::Finite) => format!("{} is finite", name(var)),
            Self::Is(var, variant) => format!("{} is {variant:?}", name(var)),
            Self::Sorted(var, op) => {
                let how = match op {
                    Op::Less => "rises strictly",
                    Op::AtMost => "is sorted",
                    Op::Equal => "has equal items",
                    Op::AtLeast => "is sorted in reverse",
                    Op::Greater => "falls strictly",
                };
                format!("{} {how}", name(var))
            }
            Self::Part(how, part, whole) => {
                let (part, whole) = (name(part), name(whole));
                match how {
                    Part::Prefix => format!("{whole} starts with {part}"),
                    Part::Suffix => format!("{whole} ends with {part}"),
                    Part::Within => format!("{whole} contains {part}"),
                    Part::Permutation => format!("{part} is a permutation of {whole}"),
                    Part::Subset => format!("each of {part} is in {whole}"),
                    Part::Member => format!("{part} is in {whole}"),
                    Part::MemberUnlessEmpty => {
                        format!("{part} is in {whole}, unless that is empty")
                    }
                }
            }
        }
    }

    /// Returns the claim as a Rust condition that moves no value. `code` gives the expression for a
    /// variable, to which a method call can be appended.
    pub fn in_rust(&self, code: &dyn Fn(&Var) -> String, cast: Cast) -> String {
        // A closure's parameter must hide none of the harness's variables.
        let codes = Vec::from_iter(self.vars().into_iter().map(code)).join(" ");
        let words = Vec::from_iter(codes.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let unused = |stem: &str| {
            (0..).map(|more| stem.to_owned() + &"_".repeat(more)).find(|it| !words.contains(&&**it))
        };
        let [each, other] = ["item", "other"].map(|stem| unused(stem).unwrap_or_default());
        let bare = |term: &Term| match term {
            Term::Value(var) => code(var),
            Term::Len(var) => format!("{}.len()", code(var)),
            Term::Each(_) => format!("*{each}"),
        };
        let widened = |term: &Term| match (cast, term) {
            (Cast::Float, _) => format!("{} as f64", bare(term)),
            (Cast::Owned, Term::Value(_)) => format!("{}.to_owned() as i128", bare(term)),
            _ => format!("{} as i128", bare(term)),
        };
        let printed = |term: &Term| format!("format!(\"{{:?}}\", {})", bare(term));
        let for_all = |term: &Term, test: String| match term {
            Term::Each(var) => format!("{}.iter().all(|{each}| {test})", code(var)),
            _ => test,
        };
        match self {
            Self::Follows(machine) => machine.in_rust(code, "state"),
            Self::NotAll(claims) => {
                let way_out = |(claim, is_true): &(Self, bool)| {
                    // A bound's other forms are for references, and not for the numbers of two types that another claim may have.
                    let is_plain = matches!(claim, Self::Bound(..))
                        && matches!(cast, Cast::Wide | Cast::Float);
                    let condition = claim.in_rust(code, if is_plain { Cast::Plain } else { cast });
                    if *is_true { format!("!({condition})") } else { condition }
                };
                Vec::from_iter(claims.iter().map(way_out)).join(" || ")
            }
            Self::Bound(Term::Len(var), Op::AtLeast, Datum::Int(1)) => {
                format!("!{}.is_empty()", code(var))
            }
            Self::Bound(Term::Len(var), Op::Equal, Datum::Int(0)) => {
                format!("{}.is_empty()", code(var))
            }
            Self::Bound(term, Op::Equal, limit)
                if cast == Cast::Printed || matches!(limit, Datum::Other(_)) =>
            {
                for_all(term, format!("{} == {:?}", printed(term), limit.to_string()))
            }
            Self::Bound(term, op, limit) => {
                // A cast would hide from the compiler that the type explains the bound.
                let value =
                    if cast == Cast::Plain { bare(term) } else { format!("*{}", bare(term)) };
                for_all(
                    term,
                    match limit {
                        Datum::Bool(true) => value,
                        Datum::Bool(false) => format!("!{value}"),
                        _ => format!("{value} {} {}", op.sign(), limit),
                    },
                )
            }
            Self::Is(var, shape) => {
                format!("{}.is_{}()", code(var), format!("{shape:?}").to_lowercase())
            }
            Self::Sorted(var, Op::AtMost) => format!("{}.iter().is_sorted()", code(var)),
            Self::Sorted(var, op) => {
                format!("{}.iter().is_sorted_by(|x, y| x {} y)", code(var), op.sign())
            }
            Self::Compare(Term::Value(left), Op::Equal, Term::Value(right))
                if cast == Cast::Float =>
            {
                format!("{}.iter().eq({}.iter())", code(left), code(right))
            }
            Self::Compare(left, op, right) => {
                let side = |term: &Term| match cast {
                    Cast::Plain => bare(term),
                    Cast::Printed if *op == Op::Equal => printed(term),
                    _ => format!("({})", widened(term)),
                };
                for_all(left, format!("{} {} {}", side(left), op.sign(), side(right)))
            }
            Self::Linear(terms, constant) => equation(terms, *constant, "==", widened),
            Self::Part(how, part, whole) => {
                let (part, whole) = (code(part), code(whole));
                let slice = if cast == Cast::Plain {
                    format!("&{part}[..]")
                } else {
                    format!("&{part}.to_string()")
                };
                let has = |item: &str| match cast {
                    Cast::Plain => format!("{whole}.contains({item})"),
                    Cast::Printed => format!(
                        "{whole}.iter().any(|{other}| format!(\"{{{other}:?}}\") == format!(\"{{:?}}\", {item}))"
                    ),
                    _ => format!("{whole}.iter().any(|{other}| {other} == {item})"),
                };
                let item = if cast == Cast::Owned { part.clone() } else { format!("&{part}") };
                match how {
                    Part::Prefix => format!("{whole}.starts_with({slice})"),
                    Part::Suffix => format!("{whole}.ends_with({slice})"),
                    Part::Within if cast == Cast::Owned => format!(
                        "{part}.is_empty() || {whole}.windows({part}.len()).any(|{other}| {other} == &{part}[..])"
                    ),
                    Part::Within => format!("{whole}.contains({slice})"),
                    Part::Permutation => format!(
                        "{{ let (mut x, mut y) = (Vec::from_iter({part}.iter()), Vec::from_iter({whole}.iter())); \
                         x.sort(); y.sort(); x == y }}"
                    ),
                    Part::Subset => format!("{part}.iter().all(|{each}| {})", has(&each)),
                    Part::Member => has(&item),
                    Part::MemberUnlessEmpty => format!("{whole}.is_empty() || {}", has(&item)),
                }
            }
        }
    }
}
