//! Products that are built on llama.cpp: how people name their versions, and where each records what it ships.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::assets::UPSTREAM;

/// A product whose repository says which llama.cpp it ships.
#[derive(Debug, PartialEq, Eq)]
pub struct Product {
    pub name: &'static str,
    /// Its owner on GitHub.
    pub owner: &'static str,
    /// A file, and a text in it, that only its clones have.
    pub marker: (&'static str, &'static str),
    /// The newest way first, since an older one may linger beside it.
    pub pins: &'static [Pin],
    /// Why upstream's commit may not behave as the product does.
    pub caveat: Option<&'static str>,
}

/// A place in which a product has recorded a commit or a build of llama.cpp.
#[derive(Debug, PartialEq, Eq)]
pub enum Pin {
    Submodule(&'static str),
    /// A file, and the start of the line whose rest is the value.
    Line(&'static str, &'static str),
}

pub const PRODUCTS: &[Product] = &[
    Product {
        name: "ollama",
        owner: "ollama",
        marker: ("go.mod", "/ollama\n"),
        pins: &[
            // These start with 0.30.0, 0.5.8, 0.4.0, 0.1.18 and 0.0.19.
            Pin::Line("LLAMA_CPP_VERSION", ""),
            Pin::Line("Makefile.sync", "FETCH_HEAD="),
            Pin::Line("llama/vendoring", "LLAMACPP_BASE_COMMIT="),
            Pin::Submodule("llm/llama.cpp"),
            Pin::Submodule("llm/llama.cpp/gguf"),
        ],
        caveat: Some(
            "ollama patches the llama.cpp that it takes, and runs some models in an engine of its own, \
             so a change in ollama may not show here",
        ),
    },
    Product {
        name: "llama-cpp-python",
        owner: "abetlen",
        marker: ("llama_cpp/llama_cpp.py", ""),
        pins: &[Pin::Submodule("vendor/llama.cpp")],
        caveat: None,
    },
];

/// Products whose versions cannot be looked up, as patterns.
const OTHERS: &str = "lm[ _-]?studio|kobold[ ._-]?cpp|jan|gpt4all|llamafile|local-?ai|llamasharp|node-llama-cpp\
    |text-generation-webui|oobabooga|ramalama|lemonade";

pub const HOW_TO_FIND_THE_BUILD: &str = "give the llama.cpp build that it ships, such as b4365: look for `llama.cpp` in \
    its release notes, or for `build:` in its log; or give the day of its release, such as 2025-07-17";

const NUMBER: &str = r"\d+\.\d+\.\d+(?:-rc\d+)?";

/// A release or a commit of a product.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProductVersion {
    pub product: &'static Product,
    /// Its tag or its hash in the product's repository.
    pub reference: String,
}

impl fmt::Display for ProductVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.product.name, self.reference.trim_start_matches('v'))
    }
}

fn pattern(form: &str) -> Regex {
    Regex::new(&format!("(?i-u){form}")).expect("a valid pattern")
}

impl Product {
    fn name_pattern(&self) -> String {
        self.name.replace('-', "[-_. ]")
    }

    /// The version in a text that is only a number, such as `0.5.7`.
    pub fn version(&'static self, text: &str) -> Option<ProductVersion> {
        static ALONE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^v?({NUMBER})$")));
        Some(ProductVersion { product: self, reference: format!("v{}", &ALONE.captures(text)?[1]) })
    }

    fn mentioned(&'static self, found: &Captures<'_>) -> ProductVersion {
        let value = found[1].to_lowercase();
        self.version(&value).unwrap_or(ProductVersion { product: self, reference: value })
    }
}

/// For each product, its name and a version as `--version`, pip, docker and GitHub's links write them.
fn mentions() -> impl Iterator<Item = (&'static Product, &'static Regex)> {
    static MENTIONS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let mention = |product: &Product| {
            let start = format!(r"(?:name: |(?:https://)?github\.com/|docker\.io/)?(?:{}/)?", product.owner);
            let between = r"(?:[\s:=@/-]|\[\w+\]|version|is|releases|tag|commit|tree|compare)+";
            let flavour = r"(?:-0-g\w+|[-+][a-z]{2}\w*|\.whl)*";
            pattern(&format!(r"{start}{}{between}v?({NUMBER}|[0-9a-f]{{7,40}}\b){flavour}", product.name_pattern()))
        };
        PRODUCTS.iter().map(mention).collect()
    });
    PRODUCTS.iter().zip(MENTIONS.iter())
}

/// `text` with each product's version as one word, so that a range of them parts like any other.
pub fn in_single_words(text: &str) -> String {
    mentions().fold(text.to_owned(), |text, (product, mention)| {
        let word = |found: &Captures<'_>| match found.get_match().as_str() {
            spaced if spaced.contains(char::is_whitespace) => format!("{}@{}", product.name, &found[1]),
            word => word.to_owned(),
        };
        mention.replace_all(&text, word).into_owned()
    })
}

impl ProductVersion {
    /// `None` unless `text` is one version and nothing more, but for a remark in brackets.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.split('(').next()?.trim();
        let whole = |found: &Captures<'_>| found.get_match().as_str() == text;
        mentions().find_map(|(product, mention)| Some(product.mentioned(&mention.captures(text).filter(whole)?)))
    }
}

/// Whether `text` has the name of any product, and something like a version of it.
pub fn is_mentioned(text: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let known = Vec::from_iter(PRODUCTS.iter().map(Product::name_pattern)).join("|");
        pattern(&format!(r"\b(?:{known}|{OTHERS})[\x00-\x7f]*?\d\.\d"))
    });
    ANY.is_match(text) || ProductVersion::read(text).is_some()
}

/// A hash with its repository, as products' changelogs write it. A hash alone may be any project's.
pub fn upstreams_commit(hash: &str) -> String {
    format!("{UPSTREAM}@{hash}")
}

pub fn is_upstreams_commit(text: &str) -> bool {
    static COMMIT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:^|\s|`|(?:ggerganov|ggml-org)/)llama\.cpp(?:@|/commit/)[0-9a-f]{7}"));
    COMMIT.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_products_version_is_read_as_its_users_meet_it() {
        for (text, version) in [
            ("ollama 0.5.7", "ollama 0.5.7"),
            ("Ollama v0.30.0-rc2 (CUDA 12.4.1)", "ollama 0.30.0-rc2"),
            ("ollama version is 0.5.7-0-ga420a45-dirty", "ollama 0.5.7"),
            ("ollama/ollama:0.5.7-rocm", "ollama 0.5.7"),
            ("https://github.com/ollama/ollama/releases/tag/v0.5.7", "ollama 0.5.7"),
            ("ollama/ollama@A420a453b", "ollama a420a453b"),
            ("llama-cpp-python[server]==0.2.20", "llama-cpp-python 0.2.20"),
            ("Name: llama_cpp_python\nVersion: 0.2.20+cu121", "llama-cpp-python 0.2.20"),
            ("llama_cpp_python-0.2.20-cp310-cp310-linux_x86_64.whl", "llama-cpp-python 0.2.20"),
        ] {
            for text in [text, &in_single_words(text)] {
                assert_eq!(ProductVersion::read(text).expect(text).to_string(), version);
            }
        }
    }

    #[test]
    fn what_may_mean_another_version_is_not_read() {
        let texts = "before ollama 0.5.7, ollama 0.5.7-0.6.0, ollama 0.5.7-v0.6.0, ollama 0.5, ollama 0.5.7-3-gabcdef0, \
            someone/llama-cpp-python 0.3.20, llama-cpp-python>=0.2.20, LM Studio 0.3.5, KoboldCpp 1.101";
        for text in texts.split(", ") {
            assert!(ProductVersion::read(text).is_none() && is_mentioned(text), "{text}");
        }
        assert!(!["Jan 5 2025", "ollama-fix", "v0.5.7"].into_iter().any(is_mentioned));
    }
}
