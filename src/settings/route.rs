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
    /// /v1/embeddings
    Embeddings,
    /// llama.cpp's own /embedding
    LlamaEmbedding,
    /// /v1/rerank
    Rerank,
}

/// How the paths of each route end. The first that fits is meant.
const ENDINGS: &[(&str, Route)] = &[
    ("/chat/completions", Route::Chat),
    ("/v1/completions", Route::Completions),
    ("/completions", Route::Llama),
    ("/completion", Route::Llama),
    ("/v1/embeddings", Route::Embeddings),
    ("/embeddings", Route::LlamaEmbedding),
    ("/embedding", Route::LlamaEmbedding),
    ("/rerank", Route::Rerank),
    ("/reranking", Route::Rerank),
];

/// The fields that only the body of one route has.
const FIELDS: &[(&str, Route)] = &[
    ("messages", Route::Chat),
    ("tools", Route::Chat),
    ("query", Route::Rerank),
    ("input", Route::Embeddings),
    ("content", Route::LlamaEmbedding),
];

impl Route {
    /// The route of a path on llama.cpp's server.
    pub fn at(path: &str) -> Option<Self> {
        ENDINGS.iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, route)| *route)
    }

    /// The route that `body` is written for, if it shows one.
    pub fn of(body: &Body) -> Option<Self> {
        FIELDS.iter().find(|(field, _)| body.contains_key(*field)).map(|(_, route)| *route)
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completions => "/completions",
            Self::Llama => "/completion",
            Self::Embeddings => "/embeddings",
            Self::LlamaEmbedding => "/embedding",
            Self::Rerank => "/rerank",
        }
    }

    /// llama.cpp's own routes lie beside `/v1`, not under it.
    pub fn is_versioned(self) -> bool {
        !matches!(self, Self::Llama | Self::LlamaEmbedding)
    }

    /// Whether it streams text. The others answer in one piece, with vectors or scores.
    pub fn generates(self) -> bool {
        matches!(self, Self::Chat | Self::Completions | Self::Llama)
    }
}
