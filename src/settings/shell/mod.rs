//! Reads shell text, and runs none of it. Its syntax is known only through tree-sitter's grammar of bash.

mod arguments;
mod pasted;
mod place;
mod script;
mod windows;

use tree_sitter::{Node, Parser, Tree};

pub use arguments::{ArgumentPlace, first_program_on_path};
pub use pasted::commands_in;
pub use place::{Place, Quoting, is_plain};

/// The tree of any text, which may have errors in it.
fn tree_of(code: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(code, None)
}

/// `None` if the code is not well formed.
fn parse(code: &str) -> Option<Tree> {
    tree_of(code).filter(|tree| !tree.root_node().has_error())
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a valid pattern")
}
