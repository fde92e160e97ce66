//! Finds how to list the items of a collection, which is how laws look at one.

use super::operand::Operand;
use super::writer::Laws;
use crate::generate::call::Call;
use crate::generate::scope::iteration;
use crate::generate::ty::Ty;

/// A function with one of these names lists a collection. The earlier names are preferred.
const LISTERS: &str = "iter ones iter_ones as_slice deref";
/// A collection with this many items is not judged.
const MOST_ITEMS: usize = 500;

pub struct Listing<'a> {
    /// The type of the collection.
    pub ty: Ty,
    /// The owned type of an item. A map's items are pairs.
    pub item: Ty,
    pub lister: &'a Call,
}

impl<'a> Listing<'a> {
    /// Returns a listing for each of the crate's collections.
    pub fn all(laws: &Laws<'a>) -> Vec<Self> {
        let mut types = Vec::from_iter(
            laws.pure.iter().filter(|it| it.has_name(LISTERS)).flat_map(|it| it.inputs()),
        );
        types.sort();
        types.dedup();
        let listing = |ty: Ty| {
            let mut listers =
                LISTERS.split(' ').filter_map(|name| laws.find(name, std::slice::from_ref(&ty)));
            listers.find_map(|lister| {
                Some(Self {
                    ty: ty.clone(),
                    item: owned_items(laws, "", &lister.output)?.1,
                    lister,
                })
            })
        };
        types
            .into_iter()
            .filter(|it| laws.api.is_own(it) && !laws.repeats_keys(it))
            .filter_map(listing)
            .filter(|it| laws.can_compare(&it.item))
            .collect()
    }

    /// Returns the code of a `Vec` with the items of a `collection`.
    pub fn items(&self, laws: &Laws<'_>, collection: &Operand) -> String {
        let code = self.lister.on(std::slice::from_ref(collection));
        owned_items(laws, &code, &self.lister.output).map_or(code, |it| it.0)
    }
}

/// For the `code` of an iterator or a slice of type `ty`, returns the code of a `Vec` that owns its items, and their type. The law
/// does not apply if there are many.
pub fn owned_items(laws: &Laws<'_>, code: &str, ty: &Ty) -> Option<(String, Ty)> {
    let (start, item) = match ty.without_references() {
        Ty::Slice(item) => (".iter()", (**item).clone().shared()),
        _ => ("", iteration(laws.api, ty)?.0),
    };
    let own = |code: String, ty: &Ty| {
        if matches!(ty, Ty::Reference(..)) { format!("(*{code}).to_owned()") } else { code }
    };
    let (owned, item) = match &item {
        Ty::Tuple(members) => {
            let codes = members.iter().enumerate().map(|(at, ty)| own(format!("it.{at}"), ty));
            (
                format!("({})", Vec::from_iter(codes).join(", ")),
                Ty::Tuple(members.iter().map(Ty::owned).collect()),
            )
        }
        _ => (own("it".to_owned(), &item), item.owned()),
    };
    let map = if owned == "it" { String::new() } else { format!(".map(|it| {owned})") };
    let all = format!("Vec::from_iter({code}{start}.take({MOST_ITEMS}){map})");
    Some((format!("Some({all}).filter(|it| it.len() < {MOST_ITEMS})?"), item))
        .filter(|it| it.1.obstacle().is_none())
}
