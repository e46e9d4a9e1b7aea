//! The programs of llama.cpp that can be measured.

/// The program of llama.cpp that a workload runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Tool {
    /// The text generator: main, llama-cli or llama-completion.
    #[value(name = "main", aliases = ["llama-cli", "llama-completion"])]
    Generator,
    /// Prompt and generation speed, measured apart.
    #[value(name = "llama-bench")]
    Bench,
    /// The HTTP server, under load.
    #[value(name = "server", alias = "llama-server")]
    Server,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Generator => "main",
            Self::Bench => "llama-bench",
            Self::Server => "server",
        }
    }

    /// Newest first: where there is a `llama-completion`, `llama-cli` only chats.
    pub fn binary_names(self) -> &'static [&'static str] {
        match self {
            Self::Generator => &["llama-completion", "llama-cli", "main"],
            Self::Bench => &["llama-bench"],
            Self::Server => &["llama-server", "server"],
        }
    }
}
