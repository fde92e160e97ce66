//! Turns the condition of a `check!` into plain Rust.

use anyhow::{Result, bail};
use syn::Expr;

use crate::law_sources::laws_in;

/// Plain functions that stand in for the library's relations. An empty line separates them.
const HELPERS: &str = include_str!("helpers.rs.txt");
/// A plain macro that stands in for `methods!`.
const METHODS: &str = include_str!("methods.rs.txt");
/// The library's judgements that have a helper with the same name and the same arguments.
const WITH_HELPER: [&str; 4] = ["round_trip", "model", "idempotent", "deterministic"];
/// The library's methods and functions that have no plain form.
const WITHOUT_PLAIN_FORM: [&str; 5] = ["ulps", "normalize", "abstain_if", "follow_up", "vote"];

/// What a check says, in terms of plain Rust.
pub enum Judgement<'a> {
    /// This code gives `true`.
    Holds(String),
    /// This code gives `Ok(())`.
    IsOk(String),
    Equal([&'a Expr; 2]),
}

impl<'a> Judgement<'a> {
    /// Reads the `condition` of a check. `plain` gives the plain form of an expression.
    pub fn of(condition: &'a Expr, plain: &dyn Fn(&Expr) -> Result<String>) -> Result<Self> {
        let (mut first, mut methods) = (condition, Vec::new());
        while let Expr::MethodCall(it) = first {
            // These two only add to the evidence, or tell failures apart.
            if it.method != "keyed" && !(it.method == "with" && it.args.len() == 2) {
                methods.push((first, it));
            }
            first = &it.receiver;
        }
        let (path, arguments) = match first {
            Expr::Call(call) => (names_in(&call.func), Vec::from_iter(&call.args)),
            _ => Default::default(),
        };
        let list = |arguments: &[&Expr]| {
            anyhow::Ok(arguments.iter().map(|it| plain(it)).collect::<Result<Vec<_>>>()?.join(", "))
        };
        if matches!(first, Expr::Macro(it) if it.mac.path.segments.last().is_some_and(|it| it.ident == "methods"))
        {
            return Ok(Self::IsOk(plain(first)?));
        }
        let is_diff = path == ["diff"];
        let of_diff = methods.iter().filter(|_| is_diff).map(|(_, call)| call.method.to_string());
        let mut names = path.first().cloned().into_iter().chain(of_diff);
        if let Some(name) = names.find(|it| WITHOUT_PLAIN_FORM.contains(&it.as_str())) {
            bail!("a check uses `{name}`, which has no plain form");
        }
        let tolerance =
            |name: &str| methods.iter().find(|(_, call)| call.method == name)?.1.args.first();
        let tolerances = [tolerance("abs"), tolerance("rel")];
        match (&Vec::from_iter(path.iter().map(String::as_str))[..], &arguments[..]) {
            (["diff"], [_, _])
                if methods.is_empty() && arguments.iter().any(|it| needs_type(it)) =>
            {
                Ok(Self::IsOk(format!("is_same({})", list(&arguments)?)))
            }
            (["diff"], &[ours, theirs]) if methods.is_empty() => Ok(Self::Equal([ours, theirs])),
            (["diff"], [_, _]) if tolerances.iter().flatten().count() == methods.len() => {
                let [abs, rel] = tolerances.map(|it| it.map_or(Ok("0.0".to_owned()), plain));
                Ok(Self::IsOk(format!("is_near({}, {}, {})", list(&arguments)?, abs?, rel?)))
            }
            (["laws", name], _) if methods.is_empty() => {
                Ok(Self::IsOk(format!("laws::{name}({}).unwrap_or(Ok(()))", list(&arguments)?)))
            }
            ([name], _) if WITH_HELPER.contains(name) && methods.is_empty() => {
                Ok(Self::IsOk(format!("{name}({})", list(&arguments)?)))
            }
            _ => plain(methods.first().map_or(first, |(outermost, _)| outermost)).map(Self::Holds),
        }
    }
}

/// Returns whether `side` may take its type from the other side of a `diff`, which `==` does not
/// give it.
fn needs_type(side: &Expr) -> bool {
    const GENERIC: [&str; 6] = ["collect", "into", "try_into", "parse", "sum", "product"];
    matches!(side, Expr::MethodCall(it) if it.turbofish.is_none() && GENERIC.iter().any(|name| it.method == name) || needs_type(&it.receiver))
}

/// Returns the names in the path of a function, without `oraclefuzz` and `relation` before them.
fn names_in(function: &Expr) -> Vec<String> {
    let Expr::Path(it) = function else { return Vec::new() };
    let names = it.path.segments.iter().map(|it| it.ident.to_string());
    names.skip_while(|it| it == "oraclefuzz" || it == "relation").collect()
}

/// Returns the source of each helper that `code` calls, and does not define itself.
pub fn helpers_for(code: &str) -> Vec<String> {
    let is_needed = |helper: &&str| {
        let name = helper.split("\nfn ").nth(1).and_then(|it| it.split(['<', '(']).next());
        name.is_some_and(|name| {
            ["!(", "let _ = "].iter().any(|before| code.contains(&format!("{before}{name}(")))
                && !["(", "<"].iter().any(|after| code.contains(&format!("fn {name}{after}")))
        })
    };
    let methods = code.contains("methods!(").then(|| METHODS.trim_end().to_owned());
    let laws = Some(laws_in(code).trim().to_owned()).filter(|it| !it.is_empty());
    HELPERS
        .trim_end()
        .split("\n\n")
        .filter(is_needed)
        .map(str::to_owned)
        .chain(methods)
        .chain(laws)
        .collect()
}
