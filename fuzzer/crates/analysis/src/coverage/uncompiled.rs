//! Finds the lines of the Rust functions that a build has no code for.
//!
//! A generic or inline function that nothing calls is never compiled. Without its lines, the less a harness used of a
//! crate, the better its coverage would look.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use oraclefuzz_project::source_files::package_of;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Signature};

use super::Lines;
use crate::harness_file;

/// Returns the root file of the library in the package of `file`, if that file is Rust and the root has the usual name.
pub fn root_of(file: &Path) -> Option<PathBuf> {
    let package = package_of(file.to_str().filter(|it| it.ends_with(".rs"))?)?;
    Some(package.join("src/lib.rs")).filter(|root| root.is_file())
}

/// Adds those lines to `files`, for the crate whose root file is `root`. Code under a `cfg` may not be part of the build,
/// and is left out.
pub fn add(root: &Path, files: &mut BTreeMap<PathBuf, Lines>) {
    let of_crate =
        files.keys().filter(|file| root.parent().is_some_and(|it| file.starts_with(it))).cloned();
    let (mut waiting, mut seen) =
        (Vec::from_iter(of_crate.chain([root.to_owned()])), BTreeSet::new());
    while let Some(file) = waiting.pop() {
        let parsed = seen
            .insert(file.clone())
            .then(|| syn::parse_file(&harness_file::read(&file).ok()?).ok());
        let Some(parsed) = parsed.flatten().filter(|it| !is_conditional(&it.attrs)) else {
            continue;
        };
        let is_top = file == root || file.ends_with("mod.rs");
        let folder = if is_top { file.with_file_name("") } else { file.with_extension("") };
        let mut finder = Finder {
            lines: files.remove(&file).unwrap_or_default(),
            folder,
            modules: Vec::new(),
            is_inside: false,
        };
        finder.visit_file(&parsed);
        waiting.extend(finder.modules);
        files.extend((!finder.lines.is_empty()).then_some((file, finder.lines)));
    }
}

fn is_conditional(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| ["cfg", "test", "path"].iter().any(|name| it.path().is_ident(name)))
}

struct Finder {
    lines: Lines,
    /// The folder that holds the files of the current module's own modules.
    folder: PathBuf,
    modules: Vec<PathBuf>,
    /// Whether the visit is inside a function that has no code.
    is_inside: bool,
}

impl Finder {
    fn function(&mut self, attributes: &[Attribute], signature: &Signature, body: &Block) {
        let (first, last) =
            (signature.fn_token.span.start().line as u32, body.span().end().line as u32);
        if !is_conditional(attributes) && self.lines.range(first..=last).next().is_none() {
            self.lines.insert(first, Default::default());
            let outer = std::mem::replace(&mut self.is_inside, true);
            self.visit_block(body);
            self.is_inside = outer;
        }
    }

    fn code_at(&mut self, code: &impl Spanned) {
        self.lines
            .extend(self.is_inside.then(|| (code.span().start().line as u32, Default::default())));
    }
}

impl<'a> Visit<'a> for Finder {
    fn visit_item_mod(&mut self, module: &'a syn::ItemMod) {
        if is_conditional(&module.attrs) {
            return;
        }
        self.folder.push(module.ident.to_string());
        let files = [self.folder.with_extension("rs"), self.folder.join("mod.rs")];
        self.modules.extend(files.into_iter().find(|it| module.content.is_none() && it.is_file()));
        visit::visit_item_mod(self, module);
        self.folder.pop();
    }

    fn visit_item_impl(&mut self, item: &'a syn::ItemImpl) {
        if !is_conditional(&item.attrs) {
            visit::visit_item_impl(self, item);
        }
    }

    fn visit_item_trait(&mut self, item: &'a syn::ItemTrait) {
        if !is_conditional(&item.attrs) {
            visit::visit_item_trait(self, item);
        }
    }

    fn visit_item_fn(&mut self, it: &'a syn::ItemFn) {
        self.function(&it.attrs, &it.sig, &it.block);
    }

    fn visit_impl_item_fn(&mut self, it: &'a syn::ImplItemFn) {
        self.function(&it.attrs, &it.sig, &it.block);
    }

    fn visit_trait_item_fn(&mut self, it: &'a syn::TraitItemFn) {
        it.default.iter().for_each(|body| self.function(&it.attrs, &it.sig, body));
    }

    fn visit_stmt(&mut self, statement: &'a syn::Stmt) {
        if !matches!(statement, syn::Stmt::Item(_)) {
            self.code_at(statement);
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_arm(&mut self, arm: &'a syn::Arm) {
        self.code_at(&arm.body);
        visit::visit_arm(self, arm);
    }
}
