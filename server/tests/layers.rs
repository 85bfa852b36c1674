//! The server's imports point down: no layer uses a higher one, and no folders that share a parent
//! form a cycle. Unit tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemFn, ItemMod, ItemUse, UseTree};

/// Lowest first.
const LAYERS: [&str; 5] = ["os", "runtime", "features", "admin", "assembly"];

/// A module or an item, from the root of the crate.
type Name = Vec<String>;

#[derive(Default)]
struct Sources {
    folders: BTreeSet<Name>,
    /// Each module, with something that it names.
    uses: Vec<(Name, Name)>,
    /// What a `use` has given another name.
    aliases: BTreeMap<Name, Name>,
    /// The one that is being read.
    module: Name,
}

impl Sources {
    fn read_folder(&mut self, path: &Path, folder: &Name) {
        self.folders.insert(folder.clone());
        for entry in fs::read_dir(path).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let child = [&folder[..], &[stem.to_owned()]].concat();
            if stem == "tests" {
                continue;
            } else if path.is_dir() {
                self.read_folder(&path, &child);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let module = if ["mod", "lib"].contains(&stem) { folder.clone() } else { child };
                self.read_file(module, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    fn read_file(&mut self, module: Name, text: &str) {
        self.module = module;
        self.visit_file(&syn::parse_file(text).unwrap());
    }

    /// A path that starts in another crate ends up naming nothing, inside the module itself.
    fn add_use(&mut self, path: impl IntoIterator<Item = String>) -> Name {
        let mut name = self.module.clone();
        for segment in path {
            match &*segment {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                _ => name.push(segment),
            }
        }
        self.uses.push((self.module.clone(), name.clone()));
        name
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |segment: &syn::Ident| [prefix, &[segment.to_string()]].concat();
        let (target, alias) = match tree {
            UseTree::Path(path) => return self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_tree(prefix, tree));
            }
            UseTree::Glob(_) => return drop(self.add_use(prefix.to_vec())),
            UseTree::Name(it) => (self.add_use(with(&it.ident)), &it.ident),
            UseTree::Rename(it) => (self.add_use(with(&it.ident)), &it.rename),
        };
        self.aliases.insert([&self.module[..], &[alias.to_string()]].concat(), target);
    }

    /// Sees through what a module passes on, so that a parent cannot hide an import of a sibling.
    fn origin<'a>(&'a self, mut name: &'a Name) -> &'a Name {
        let mut seen = BTreeSet::new();
        while let Some(target) = self.aliases.get(name).filter(|_| seen.insert(name)) {
            name = target;
        }
        name
    }

    /// Each folder with a sibling that it imports, and one module that does so.
    fn edges(&self) -> BTreeMap<(&[String], &[String]), &Name> {
        let edges = self.uses.iter().filter_map(|(module, name)| {
            let name = self.origin(name);
            let depth = module.iter().zip(name).position(|(a, b)| a != b)?;
            let (from, to) = (&module[..=depth], &name[..=depth]);
            (self.folders.contains(from) && self.folders.contains(to))
                .then_some(((from, to), module))
        });
        edges.collect()
    }

    fn faults(&self) -> Vec<String> {
        let edges = self.edges();
        let reaches = |start: &[String], goal: &[String]| {
            let (mut open, mut seen) = (vec![start], BTreeSet::new());
            while let Some(folder) = open.pop() {
                let next = edges.keys().filter(|(from, _)| *from == folder).map(|(_, to)| *to);
                open.extend(next.filter(|to| seen.insert(*to)));
            }
            seen.contains(goal)
        };
        let rank = |folder: &[String]| LAYERS.iter().position(|layer| *layer == folder[0]).unwrap();
        let faults = edges.iter().filter_map(|((from, to), module)| {
            let fault = match rank(from) < rank(to) {
                true => "a higher layer",
                false => reaches(to, from).then_some("part of a cycle")?,
            };
            Some(format!("{} imports {}, {fault}", module.join("::"), to.join("::")))
        });
        faults.collect()
    }
}

impl Visit<'_> for Sources {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_use(path.segments.iter().map(|segment| segment.ident.to_string()));
        visit::visit_path(self, path);
    }

    /// The only modules that are written inline are tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_item_fn(&mut self, item: &ItemFn) {
        if !item.attrs.iter().any(|attribute| attribute.path().is_ident("test")) {
            visit::visit_item_fn(self, item);
        }
    }
}

fn server() -> Sources {
    let mut sources = Sources::default();
    sources.read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Name::new());
    sources
}

#[test]
fn imports_point_down() {
    let faults = server().faults();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_import_is_found() {
    for (module, text, fault) in [
        ("os::x", "use crate::runtime::Runtime;", "os::x imports runtime, a higher layer"),
        ("runtime::x", "fn f() { crate::admin::mode() }", "imports admin, a higher layer"),
        (
            "features::storage::x",
            "use super::super::{cluster};",
            "features::cluster, part of a cycle",
        ),
        ("runtime::batch::x", "use crate::runtime::Mail;", "runtime::hub, part of a cycle"),
    ] {
        let mut sources = server();
        sources.read_file(module.split("::").map(String::from).collect(), text);
        assert!(sources.faults().iter().any(|found| found.ends_with(fault)), "{text}");
    }
}
