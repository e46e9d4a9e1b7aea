//! Finds the programs of a command, and the place at which the user's arguments go.

use regex::regex;
use tree_sitter::Node;

use super::{children, parse};

/// What prepares a run, filters its output or tidies up after it.
const HELPERS: &str = ". : cd set export source ulimit trap echo printf true false exit test sleep wait kill sync \
    rm mv cp ln install chmod touch mkdir tee grep egrep fgrep awk sed tail head cat sort cut tr jq wc";

/// Where a script takes its arguments.
pub struct ArgumentPlace<'a> {
    pub before: &'a str,
    pub after: &'a str,
    /// The program that gets them, if they may as well be meant for another.
    pub guessed_program: Option<&'a str>,
    /// The function or inner shell that would get them, if its code never reads them.
    pub dead_end: Option<&'a str>,
}

impl<'a> ArgumentPlace<'a> {
    /// Behind the last program that is no helper. It is `None` if `script` has a `$@` for them.
    pub fn of(script: &'a str) -> Option<Self> {
        let at_end = Self { before: script.trim_end(), after: "", guessed_program: None, dead_end: None };
        let Some(tree) = parse(script) else { return Some(at_end) };
        let text = |node: Node<'_>| &script[node.byte_range()];
        let everywhere = nodes(tree.root_node(), |kind| kind != "function_definition");
        if everywhere.iter().any(|node| node.kind() == "special_variable_name" && matches!(text(*node), "@" | "*")) {
            return None;
        }
        let is_read =
            |kind: &str| !["function_definition", "command_substitution", "process_substitution"].contains(&kind);
        let statements = nodes(tree.root_node(), is_read);
        let name = |command: Node<'_>| command.child_by_field_name("name").map_or("", text);
        let is_program = |command: &Node<'_>| !is_helper(name(*command));
        // In `echo "$(./bench)"`, the only program stands inside a helper.
        let choices = [
            Vec::from_iter(commands(&statements).filter(is_program)),
            Vec::from_iter(commands(&everywhere).filter(is_program)),
            Vec::from_iter(commands(&statements)),
        ];
        let candidates = choices.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
        let Some(&chosen) = candidates.last() else { return Some(at_end) };
        let (before, after) = script.split_at(end_of(chosen, &everywhere, script));
        let is_its_function = |node: &&Node<'_>| node.kind() == "function_definition" && name(**node) == name(chosen);
        let inner_shell = regex!(r"^(?:\S*/)?(?:ba|da|z)?sh +-[a-z]*c ").is_match(text(chosen)).then_some(&chosen);
        let inner_code = statements.iter().find(is_its_function).or(inner_shell);
        let is_dead_end = inner_code.is_some_and(|code| !regex!(r"\$\{?[0-9@*]").is_match(text(*code)));
        Some(Self {
            before,
            after,
            guessed_program: (candidates.len() > 1).then(|| name(chosen)),
            dead_end: is_dead_end.then(|| name(chosen)),
        })
    }
}

/// The first program of `script`, if the PATH that the script starts with decides which file that is.
pub fn first_program_on_path(script: &str) -> Option<&str> {
    let tree = parse(script).filter(|_| !script.contains("PATH"))?;
    let everywhere = nodes(tree.root_node(), |_| true);
    let mut names = commands(&everywhere).filter_map(|command| command.child_by_field_name("name"));
    let first =
        names.find_map(|name| Some(&script[name.byte_range()]).filter(|name| !matches!(*name, "cd" | "set")))?;
    Some(first).filter(|name| !name.contains('/') && !is_helper(name))
}

fn commands<'t>(nodes: &[Node<'t>]) -> impl Iterator<Item = Node<'t>> {
    nodes.iter().copied().filter(|node| node.kind() == "command")
}

/// `./jq` is the project's own program.
fn is_helper(name: &str) -> bool {
    let name = name.strip_prefix("/usr/bin/").or(name.strip_prefix("/bin/")).unwrap_or(name);
    HELPERS.split(' ').any(|helper| helper == name)
}

/// `root` and all below it in the order of the code, without what lies inside a kind that is not `entered`.
fn nodes<'t>(root: Node<'t>, is_entered: impl Fn(&str) -> bool) -> Vec<Node<'t>> {
    let (mut found, mut unread) = (Vec::new(), vec![root]);
    while let Some(node) = unread.pop() {
        found.push(node);
        if is_entered(node.kind()) {
            unread.extend(children(node).into_iter().rev());
        }
    }
    found
}

/// The grammar leaves the redirections that follow a command out of it, and the arguments behind them too.
fn end_of(command: Node<'_>, statements: &[Node<'_>], script: &str) -> usize {
    let mut end = command.end_byte();
    for redirection in statements.iter().filter(|node| node.kind() == "file_redirect") {
        let gap = script.get(end..redirection.start_byte());
        if gap.is_some_and(|gap| gap.replace("\\\n", "").trim_matches([' ', '\t']).is_empty()) {
            end = redirection.end_byte();
        }
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_behind_the_last_program_that_is_no_helper() {
        for marked in [
            "./bench@ && echo done || exit 125",
            "./bench > out@ && cat out; rm out",
            "./bench 2>&1 -n 1@ | /usr/bin/tee log-$(date +%s)",
            "./bench@ \\\n  | tee log",
            "./bench@ # don't give it \"$*\"",
            "set -e\nA=1; cd $(./where)\n./bench@\n",
            "(cd sub && ./bench@) > log",
            "for i in 1 2; do ./bench@; done",
            "./bench@ <<END\nhello\nEND\n",
            "./bench@ \n> emptied",
            "cat big.json | ./jq .@",
            "cat big.txt | sort@",
            "out=$(./bench@); echo \"$out\"",
            "echo ms $(./bench 2>&1@ | tail -1)",
        ] {
            let script = marked.replace('@', "");
            let place = ArgumentPlace::of(&script).unwrap();
            assert_eq!(format!("{}@{}", place.before, place.after), marked);
            assert_eq!(place.guessed_program, marked.contains("sort").then_some("sort"), "{marked}");
        }
    }

    #[test]
    fn only_the_scripts_own_list_of_arguments_sets_their_place() {
        for script in [r#"./bench "$@" | ./judge"#, r#"./bench "${@}" 1"#, "./bench $* | ./judge"] {
            assert!(ArgumentPlace::of(script).is_none(), "{script}");
        }
        for script in [r#"sh -c './bench "$@"' sh"#, r#"quiet() { "$@" 2>&1; }; quiet ./bench"#] {
            let place = ArgumentPlace::of(script).unwrap();
            assert_eq!((place.before, place.dead_end), (script, None));
        }
    }

    #[test]
    fn code_that_never_reads_its_arguments_is_a_dead_end() {
        for (script, name) in [("bash -ec './bench | tee log'", "bash"), ("run() { ./bench; }; run", "run")] {
            assert_eq!(ArgumentPlace::of(script).unwrap().dead_end, Some(name));
        }
    }

    #[test]
    fn a_program_is_on_the_path_only_if_nothing_before_it_could_change_that() {
        assert_eq!(first_program_on_path("set -e; cd build && A=1 bench -n 1 | tee log"), Some("bench"));
        for script in ["./bench", ". venv/bin/activate; bench", "PATH=bin bench", "cp bench ~/bin; bench"] {
            assert_eq!(first_program_on_path(script), None, "{script}");
        }
    }
}
