//! Holds the sources to `docs/architecture.md`: no import runs in a circle, and a folder imports only what its row names.
//!
//! An import leads to the file that defines the item, however it is re-exported on the way.
//! A `mod` declaration or a `pub use` is no import, and code under `cfg(test)` is left out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

const ROOT: &str = "lib.rs";
const OPEN_TO_ALL: [&str; 2] = ["record", "stats"];
/// Two globs can lead to each other, so a lookup follows only this many `use` lines.
const MOST_HOPS: usize = 12;

/// The text of each file, by its path below `src`.
type Sources = BTreeMap<String, String>;
/// The segments of a path such as `record::Row`.
type Segments = Vec<String>;
/// What each file or folder imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The names that one module defines, brings in and mentions.
#[derive(Default)]
struct Module {
    file: String,
    items: BTreeSet<String>,
    /// The path that each `use` gives a name to. A glob's name is `*`.
    uses: Vec<(String, Segments)>,
    mentions: BTreeSet<Segments>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let Ok(list) = attribute.meta.require_list() else { return false };
        let condition = list.tokens.to_string().replace(' ', "");
        list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
    })
}

/// An item's attributes and, if it defines something other than a module, its name.
fn parts_of(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn with(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_import: bool) {
        let path_to = |name: &syn::Ident| if name == "self" { prefix.to_vec() } else { with(prefix, name) };
        let (name, path) = match tree {
            UseTree::Path(path) => return self.add_use(&with(prefix, &path.ident), &path.tree, is_import),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree, is_import)),
            UseTree::Name(name) => (path_to(&name.ident).pop().unwrap(), path_to(&name.ident)),
            UseTree::Rename(rename) => (rename.rename.to_string(), path_to(&rename.ident)),
            UseTree::Glob(_) => ("*".to_owned(), prefix.to_vec()),
        };
        if is_import {
            self.mentions.insert(path.clone());
        }
        self.uses.push((name, path));
    }
}

impl<'ast> Visit<'ast> for Module {
    fn visit_item(&mut self, item: &'ast Item) {
        if !is_for_tests(parts_of(item).0) && !matches!(item, Item::Mod(_)) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &'ast syn::ImplItemFn) {
        if !is_for_tests(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        self.add_use(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes are not parsed, so any names joined by `::` count as a path.
    fn visit_token_stream(&mut self, tokens: &'ast TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => {
                    path.push(name.to_string());
                    self.mentions.insert(path.clone());
                }
                TokenTree::Ident(name) => path = vec![name.to_string()],
                TokenTree::Group(group) => {
                    path.clear();
                    self.visit_token_stream(&group.stream());
                }
                _ => path.clear(),
            }
            colons = 0;
        }
    }
}

/// Every module of a crate, by its path.
#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

/// What a path stands for.
enum Meaning {
    Module(Segments),
    ItemIn(String),
}

impl Modules {
    fn read_file(&mut self, sources: &Sources, path: &[String], file: &str) {
        let parsed = syn::parse_file(&sources[file]).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.read_items(sources, path, file, &parsed.items);
    }

    fn read_items(&mut self, sources: &Sources, path: &[String], file: &str, items: &[Item]) {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            let (attributes, name) = parts_of(item);
            if is_for_tests(attributes) {
                continue;
            }
            module.items.extend(name.map(ToString::to_string));
            module.visit_item(item);
            let Item::Mod(child) = item else { continue };
            let path = with(path, &child.ident);
            if let Some((_, items)) = &child.content {
                self.read_items(sources, &path, file, items);
            } else {
                let places = [format!("{}.rs", path.join("/")), format!("{}/mod.rs", path.join("/"))];
                let file = places.iter().find(|place| sources.contains_key(*place));
                self.read_file(sources, &path, file.unwrap_or_else(|| panic!("there is none of {places:?}")));
            }
        }
        self.0.insert(path.to_vec(), module);
    }

    /// All that `path` stands for in the module `start`. A name of another crate or a local one stands for nothing.
    fn resolve(&self, start: &[String], path: &[String], hops: usize) -> Vec<Meaning> {
        let mut meanings = vec![Meaning::Module(start.to_vec())];
        for (index, name) in path.iter().enumerate() {
            let is_last = index + 1 == path.len();
            let mut next = Vec::new();
            for meaning in meanings {
                match meaning {
                    Meaning::Module(module) => next.extend(self.look_up(&module, name, is_last, hops)),
                    // The rest of the path names a variant or a method.
                    item => next.push(item),
                }
            }
            meanings = next;
        }
        meanings
    }

    fn look_up(&self, path: &[String], name: &str, is_last: bool, hops: usize) -> Vec<Meaning> {
        match name {
            "crate" => return vec![Meaning::Module(Vec::new())],
            "self" => return vec![Meaning::Module(path.to_vec())],
            "super" => return vec![Meaning::Module(path[..path.len() - 1].to_vec())],
            _ => {}
        }
        let module = &self.0[path];
        let mut meanings = Vec::new();
        if self.0.contains_key(&with(path, name)) {
            meanings.push(Meaning::Module(with(path, name)));
            // A function may share a module's name, but nothing follows a function in a path.
            if !is_last {
                return meanings;
            }
        }
        if module.items.contains(name) {
            meanings.push(Meaning::ItemIn(module.file.clone()));
        }
        if hops == MOST_HOPS {
            return meanings;
        }
        for (_, source) in module.uses.iter().filter(|(given, _)| given == name) {
            meanings.extend(self.resolve(path, source, hops + 1));
        }
        if meanings.is_empty() {
            for (_, source) in module.uses.iter().filter(|(given, source)| given == "*" && source[0] != name) {
                let parents = self.resolve(path, source, MOST_HOPS);
                for parent in parents {
                    if let Meaning::Module(parent) = parent {
                        meanings.extend(self.look_up(&parent, name, is_last, hops + 1));
                    }
                }
            }
        }
        meanings
    }
}

fn imports_between_files(sources: &Sources) -> Graph {
    let mut modules = Modules::default();
    modules.read_file(sources, &[], ROOT);
    let mut graph = Graph::new();
    for (path, module) in &modules.0 {
        let imports = graph.entry(module.file.clone()).or_default();
        for mention in &module.mentions {
            for meaning in modules.resolve(path, mention, 0) {
                if let Meaning::ItemIn(file) = meaning
                    && file != module.file
                {
                    imports.insert(file);
                }
            }
        }
    }
    graph
}

/// A file at the top, such as `error.rs`, counts as a folder of that name.
fn folder_of(file: &str) -> &str {
    if file == ROOT { ROOT } else { file.split(['/', '.']).next().unwrap() }
}

fn imports_between_folders(files: &Graph) -> Graph {
    let mut graph = Graph::new();
    for (file, imports) in files {
        let others = imports.iter().map(|import| folder_of(import)).filter(|folder| *folder != folder_of(file));
        graph.entry(folder_of(file).to_owned()).or_default().extend(others.map(String::from));
    }
    graph
}

fn shortest_circle<'g>(graph: &'g Graph, start: &'g str) -> Option<Vec<&'g str>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        for next in &graph[route[route.len() - 1]] {
            let longer = [&route[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                routes.push_back(longer);
            }
        }
    }
    None
}

/// A circle through each file or folder that is on one.
fn circles(graph: &Graph) -> Vec<String> {
    let mut shown = BTreeSet::new();
    let mut circles = Vec::new();
    for start in graph.keys() {
        if !shown.contains(start.as_str())
            && let Some(circle) = shortest_circle(graph, start)
        {
            circles.push(circle.join(" -> "));
            shown.extend(circle);
        }
    }
    circles
}

/// The folders that the row of `folder` names, in a table of folder, job and imports.
fn allowed_for<'d>(folder: &str, docs: &'d str) -> Option<Vec<&'d str>> {
    for line in docs.lines() {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        if let ["", name, _, imports, ""] = cells[..]
            && name == format!("`{folder}`")
        {
            return Some(imports.split('`').skip(1).step_by(2).collect());
        }
    }
    None
}

fn departures_from_table(files: &Graph, docs: &str) -> Vec<String> {
    // One example of each departure is enough.
    let mut departures = BTreeMap::new();
    for (file, imports) in files.iter().filter(|(file, _)| *file != ROOT) {
        let folder = folder_of(file);
        let Some(allowed) = allowed_for(folder, docs) else {
            departures.insert((folder, folder), format!("`{folder}` has no row"));
            continue;
        };
        for import in imports {
            let other = folder_of(import);
            if other != folder && !OPEN_TO_ALL.contains(&other) && !allowed.contains(&other) {
                let example = format!("the row of `{folder}` lacks `{other}`: {file} imports {import}");
                departures.insert((folder, other), example);
            }
        }
    }
    departures.into_values().collect()
}

fn our_imports() -> Graph {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Sources::new();
    for entry in walkdir::WalkDir::new(&folder).into_iter().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "rs") {
            let name = entry.path().strip_prefix(&folder).unwrap().to_str().unwrap().replace('\\', "/");
            sources.insert(name, fs::read_to_string(entry.path()).unwrap());
        }
    }
    imports_between_files(&sources)
}

#[test]
fn no_import_runs_in_a_circle() {
    let files = our_imports();
    let found = [circles(&imports_between_folders(&files)), circles(&files)].concat();
    assert!(found.is_empty(), "these imports run in a circle:\n{}", found.join("\n"));
}

#[test]
fn each_folder_imports_only_what_its_row_in_the_docs_names() {
    let found = departures_from_table(&our_imports(), include_str!("../docs/architecture.md"));
    assert!(found.is_empty(), "the sources and docs/architecture.md disagree:\n{}", found.join("\n"));
}

/// A crate in which `high/top.rs` imports `low/base.rs`, and that file ends in `extra`.
fn sample(extra: &str) -> Graph {
    let base = format!("pub struct Base; {extra}");
    let files = [
        (ROOT, "mod high; mod low;"),
        ("high/mod.rs", "mod side; mod top; pub use side::*; pub use top::{Top as Peak, top};"),
        ("high/side.rs", "pub struct Side;"),
        ("high/top.rs", "use crate::low::Base; pub struct Top(Base); pub fn top() {}"),
        ("low/mod.rs", "mod base; pub use self::base::Base;"),
        ("low/base.rs", &base),
    ];
    imports_between_files(&files.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())).collect())
}

#[test]
fn a_circle_is_seen_however_its_import_is_written() {
    for import in [
        "use crate::high::Peak;",
        "use super::super::high::{top as other};",
        "fn f() { crate::high::Peak::new(); }",
        "fn f() { println!(\"{:?}\", (1, crate::high::top())); }",
        "use crate::high::{self}; fn f(_: Vec<high::Peak>) {}",
        "use crate::high::*; fn f(_: Peak) {}",
        "mod inner { fn f() { use crate::high::top; } }",
    ] {
        assert_eq!(circles(&sample(import)), ["high/top.rs -> low/base.rs -> high/top.rs"], "{import}");
    }
    let through_other_files = sample("use crate::high::Side;");
    assert!(circles(&through_other_files).is_empty());
    assert_eq!(circles(&imports_between_folders(&through_other_files)), ["high -> low -> high"]);
}

#[test]
fn re_exports_and_tests_make_no_circle() {
    for no_import in ["", "pub use crate::high::Peak;", "#[cfg(test)] mod tests { use crate::high::Peak; }"] {
        assert!(circles(&sample(no_import)).is_empty(), "{no_import}");
    }
}

#[test]
fn an_import_or_a_folder_that_the_table_lacks_is_seen() {
    let departures = |docs: &str| departures_from_table(&sample(""), docs);
    assert!(departures("| `high` | Leads | `low` |\n| `low` | Serves | |").is_empty());
    assert_eq!(
        departures("| `high` | Leads `low` | any |"),
        ["the row of `high` lacks `low`: high/top.rs imports low/base.rs", "`low` has no row"]
    );
}
