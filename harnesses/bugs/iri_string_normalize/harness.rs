//! Input: a URI. Its normal form must be a URI with the same set of components.

use iri_string::types::UriStr;
use oraclefuzz::*;

fn components(uri: &UriStr) -> [bool; 3] {
    [uri.authority_str().is_some(), uri.query().is_some(), uri.fragment().is_some()]
}

target!(|text: &str| {
    let Ok(uri) = subject(|| UriStr::new(text)) else { return };
    let normal = subject(|| uri.normalize().to_string());
    let again = subject(|| UriStr::new(&normal).ok().map(components));
    check_eq!("keeps its components", again, Some(components(uri)));
});
