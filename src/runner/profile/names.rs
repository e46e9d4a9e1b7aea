//! Gives a function the same name in every build.

use regex::regex;

/// The operators whose signs would pass for brackets, longest first.
const OPERATORS: [&str; 12] = ["<=>", "<<=", ">>=", "()", "[]", "<<", ">>", "<=", ">=", "->", "<", ">"];

/// A demangled symbol without its types, its version, and the suffix of a copy that the compiler made.
pub fn plain(symbol: &str) -> String {
    let suffix = regex!(r"(@|\.(isra|constprop|part|cold|lto_priv|localalias|llvm|_omp_fn|omp_outlined)).*");
    let symbol = suffix.replace(symbol.trim(), "").replace("(anonymous namespace)::", "");
    // In Objective-C and Rust, these brackets hold the name itself.
    if symbol.starts_with(['-', '+', '<']) {
        return symbol;
    }
    let bare = without_brackets(&symbol).replace(" const", "");
    let bare = bare.trim_end_matches([' ', '&']);
    // A template's name comes after the type that it returns.
    let before_operator = bare.split("operator ").next().unwrap_or_default();
    let name = &bare[before_operator.rfind(' ').map_or(0, |space| space + 1)..];
    if name.is_empty() { symbol } else { name.to_owned() }
}

fn without_brackets(symbol: &str) -> String {
    let (mut bare, mut depth, mut rest) = (String::new(), 0_usize, symbol);
    while let Some(next) = rest.chars().next() {
        if depth == 0
            && bare.ends_with("operator")
            && let Some(operator) = OPERATORS.iter().find(|operator| rest.starts_with(**operator))
        {
            bare += operator;
            rest = &rest[operator.len()..];
            continue;
        }
        match next {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(next),
            _ => {}
        }
        rest = &rest[next.len_utf8()..];
    }
    bare
}

/// Whether it is of the language's library or has no name, and so says little as a caller.
pub fn is_plumbing(name: &str) -> bool {
    ["std::", "_", "[", "operator ", "start_thread"].iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_samplers_and_nm_spell_a_function_alike() {
        let cases = [
            ("ggml_compute_forward_dup.isra.0", "ggml_compute_forward_dup"),
            ("ggml_graph_compute._omp_fn.0", "ggml_graph_compute"),
            ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
            ("llama_decode(llama_context&, int) [clone .cold]", "llama_decode"),
            ("void (anonymous namespace)::tinyBLAS<8, float>::gemm<4, 3>(long, long)", "tinyBLAS::gemm"),
            ("(anonymous namespace)::tinyBLAS<8, float>::gemm<4, 3>", "tinyBLAS::gemm"),
            ("llama_vocab::piece[abi:cxx11](int) const", "llama_vocab::piece"),
            ("sample()::{lambda(int, int)#1}::operator()(int, int) const", "sample::{lambda#1}::operator()"),
            ("bool std::operator< <char>(int)", "std::operator<"),
            ("operator new(unsigned long)", "operator new"),
            ("-[MTLBuffer contents]", "-[MTLBuffer contents]"),
        ];
        for (symbol, expected) in cases {
            assert_eq!(plain(symbol), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_symbol_that_starts_with_a_letter_keeps_a_name(symbol in "[a-z](operator|[<>()\\[\\] é&@.]|const|::){0,12}") {
            prop_assert!(!plain(&symbol).is_empty());
        }
    }
}
