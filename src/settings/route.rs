//! Where on a server requests go, and what they hold.

/// The fields of a request.
pub type Body = serde_json::Map<String, serde_json::Value>;

/// The path that requests are sent to, which also decides the shape of their bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// /v1/chat/completions
    Chat,
    /// /v1/completions
    Completions,
    /// llama.cpp's own /completion
    Llama,
}

impl Route {
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completions => "/completions",
            Self::Llama => "/completion",
        }
    }
}
