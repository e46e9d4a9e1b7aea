//! One request, and the questions that come before a test.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, Response, Url, redirect};
use serde_json::{Map, Value, json};

use super::prompts::Prompt;
use super::reply::{Failure, Reply};
use super::scoring;
use super::stream::Stream;
use crate::record::clipped;
use crate::settings::Route;
use crate::system::net;

const QUESTION_TIMEOUT: Duration = Duration::from_secs(5);
/// For an answer that is not streamed, such as an error or a list of models.
const MOST_ANSWER_BYTES: usize = 4 << 20;
/// Without pooling, a reply has a vector for each token.
const MOST_VECTOR_BYTES: usize = 256 << 20;
const LONGEST_MESSAGE: usize = 300;
/// The fields with which a request may limit the length of its reply.
pub const LENGTH_FIELDS: [&str; 3] = ["n_predict", "max_tokens", "max_completion_tokens"];

/// Where requests go, and what they ask for.
#[derive(Clone)]
pub struct Endpoint {
    /// What comes before `/chat/completions`.
    base: Url,
    pub route: Route,
    pub model: Option<String>,
    pub key: Option<String>,
    /// Fields of the request's body, which override ours.
    pub parameters: Map<String, Value>,
    /// Whether llama.cpp's own fields may be sent. Other servers refuse fields that they do not know.
    pub is_llama_cpp: bool,
    pub keeps_text: bool,
    pub timeout: Duration,
    /// A request that is silent for longer has failed.
    pub stall: Duration,
}

impl Endpoint {
    /// `address` may lack its scheme or `/v1`, and may end in a route.
    pub fn new(address: &str, timeout: Duration) -> Result<Self> {
        let scheme = if address.contains("://") { "" } else { "http://" };
        let mut base = Url::parse(&format!("{scheme}{}", address.trim()))?;
        ensure!(["http", "https"].contains(&base.scheme()), "it must start with http:// or https://");
        let path = base.path().trim_end_matches('/').to_owned();
        let named = Route::value_variants().iter().find_map(|route| Some((path.strip_suffix(route.path())?, *route)));
        // Some providers put more after the version, as in `/v1beta/openai`.
        let is_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
        match named {
            Some((start, route)) if route.is_versioned() => base.set_path(start),
            _ if path.split('/').any(is_version) => base.set_path(&path),
            _ => base.set_path(&format!("{}/v1", named.map_or(path.as_str(), |(start, _)| start))),
        }
        Ok(Self {
            base,
            route: named.map_or(Route::Chat, |(_, route)| route),
            model: None,
            key: None,
            parameters: Map::new(),
            is_llama_cpp: false,
            keeps_text: false,
            timeout,
            stall: timeout,
        })
    }

    fn url(&self, path: &str, is_versioned: bool) -> Url {
        let (mut url, start) = (self.base.clone(), self.base.path().trim_end_matches('/'));
        url.set_path(&format!("{}{path}", if is_versioned { start } else { start.trim_end_matches("/v1") }));
        url
    }

    fn body(&self, prompt: &Prompt) -> String {
        let mut body = if self.route.generates() { self.completion(prompt) } else { scoring::body(self.route, prompt) };
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        for (name, value) in &self.parameters {
            body[name] = value.clone();
        }
        for (name, value) in &prompt.fields {
            // A reply is timed as a stream, and its tokens are counted from its usage.
            if !name.starts_with("stream") {
                body[name] = value.clone();
            }
        }
        body.to_string()
    }

    /// Our own fields of a request for text.
    fn completion(&self, prompt: &Prompt) -> Value {
        let mut body = match self.route {
            Route::Chat => json!({ "messages": [{ "role": "user", "content": prompt.text }] }),
            _ => json!({ "prompt": prompt.text }),
        };
        let own_limit = LENGTH_FIELDS.iter().find_map(|name| prompt.fields.get(*name));
        let most = own_limit.or(self.parameters.get("max_tokens")).cloned().unwrap_or(prompt.most_tokens.into());
        body["stream"] = true.into();
        body["max_tokens"] = most.clone();
        if self.route != Route::Llama {
            body["stream_options"] = json!({ "include_usage": true });
        }
        if self.is_llama_cpp || self.route == Route::Llama {
            // Before b3510 `/v1/completions` ignores `max_tokens`, and never ends.
            body["n_predict"] = most;
            body["cache_prompt"] = false.into();
        }
        body
    }

    /// `text` with the API key hidden, since a server may echo it.
    pub fn without_key(&self, text: &str) -> String {
        self.key.iter().fold(text.to_owned(), |text, key| text.replace(key, "[secret]"))
    }
}

/// An HTTP client that is set up for one endpoint.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub endpoint: Endpoint,
}

pub(super) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &endpoint.key {
            let mut value = HeaderValue::from_str(&format!("Bearer {key}"))
                .context("OPENAI_API_KEY holds a character that no header can; set it again")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        net::choose_tls_provider();
        // llama.cpp gives each open connection a thread, so an idle one would starve a request.
        let mut builder = reqwest::Client::builder()
            .default_headers(headers)
            .pool_max_idle_per_host(0)
            .redirect(redirect::Policy::none());
        if net::is_this_machine(&endpoint.base) {
            builder = builder.no_proxy();
        }
        if endpoint.base.scheme() == "http" {
            // Reading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build().context("cannot set up the HTTP client")?, endpoint })
    }

    /// The status and the JSON of a quick answer, if one comes.
    fn ask(&self, request: RequestBuilder) -> Option<(u16, Value)> {
        runtime().ok()?.block_on(async {
            let response = request.timeout(QUESTION_TIMEOUT).send().await.ok()?;
            Some((response.status().as_u16(), serde_json::from_str(&answer(response).await).unwrap_or_default()))
        })
    }

    /// llama.cpp answers 503 while it loads. Before b1809 it has no `/health`, and listens only when ready.
    pub fn is_ready(&self) -> bool {
        self.ask(self.http.get(self.endpoint.url("/health", false))).is_some_and(|(status, _)| status != 503)
    }

    /// Whether it is a llama.cpp that says that its model is not yet loaded.
    pub fn is_loading(&self) -> bool {
        let answer = self.ask(self.http.get(self.endpoint.url("/health", false)));
        answer.is_some_and(|(status, body)| status == 503 && body.to_string().to_lowercase().contains("loading model"))
    }

    /// Learns the server's model and make. Returns how many tokens it makes of `text`, if it can say.
    pub fn introduce(&mut self, text: &str) -> Option<usize> {
        let (_, models) = self.ask(self.http.get(self.endpoint.url("/models", true)))?;
        let (first, endpoint) = (&models["data"][0], &mut self.endpoint);
        endpoint.model = endpoint.model.take().or(first["id"].as_str().map(|id| endpoint.without_key(id)));
        endpoint.is_llama_cpp = first["owned_by"] == "llamacpp";
        let question = match first["owned_by"].as_str()? {
            "llamacpp" => json!({ "content": text }),
            "vllm" => json!({ "model": endpoint.model, "prompt": text }),
            _ => return None,
        };
        let (_, answer) = self.ask(self.http.post(self.endpoint.url("/tokenize", false)).body(question.to_string()))?;
        Some(answer["tokens"].as_array()?.len()).filter(|count| *count > 0)
    }

    /// Times count from `start`. With no `scheduled` time, a request is due when it is sent.
    pub(super) async fn send(&self, prompt: Prompt, start: Instant, scheduled: Option<Duration>) -> Reply {
        let endpoint = &self.endpoint;
        let url = endpoint.url(endpoint.route.path(), endpoint.route.is_versioned());
        let request = self.http.post(url).body(endpoint.body(&prompt));
        let sent = start.elapsed();
        let mut reply = Reply {
            sample: prompt.sample,
            planned_input_tokens: prompt.tokens,
            scheduled: scheduled.unwrap_or(sent),
            sent,
            ..Reply::default()
        };
        let outcome = tokio::time::timeout(endpoint.timeout, self.read(request, start, &mut reply)).await;
        reply.ended = start.elapsed();
        let endless = |_| Err(Failure::new(format!("it did not end in {} s", endpoint.timeout.as_secs_f64())));
        reply.failure = outcome.unwrap_or_else(endless).err().map(|Failure { code, message }| Failure {
            code,
            message: clipped(&endpoint.without_key(&message), LONGEST_MESSAGE),
        });
        reply
    }

    async fn read(&self, request: RequestBuilder, start: Instant, reply: &mut Reply) -> Result<(), Failure> {
        let stall = self.endpoint.stall;
        let stalled = |_| Failure::new(format!("it stalled: nothing came for {} s", stall.as_secs_f64()));
        let broke = |what: &str, error: reqwest::Error| {
            Failure::new(format!("{what}: {}", anyhow::Error::new(error.without_url()).root_cause()))
        };
        let response = tokio::time::timeout(stall, request.send()).await.map_err(stalled)?;
        let mut response = response.map_err(|error| broke("no answer", error))?;
        let status = response.status();
        if !status.is_success() {
            return Err(Failure {
                code: status.as_u16().into(),
                message: format!("HTTP {status}: {}", answer(response).await),
            });
        }
        if !self.endpoint.route.generates() {
            let mut answer = Vec::new();
            while answer.len() < MOST_VECTOR_BYTES {
                let chunk = tokio::time::timeout(stall, response.chunk()).await.map_err(stalled)?;
                match chunk.map_err(|error| broke("the reply was cut", error))? {
                    Some(bytes) => answer.extend(bytes),
                    None => return scoring::check(self.endpoint.route, &answer),
                }
            }
            return Err(Failure::new(format!("the reply is over the limit of {} MiB", MOST_VECTOR_BYTES >> 20)));
        }
        let mut stream = Stream::new(self.endpoint.keeps_text);
        while !stream.is_done {
            match tokio::time::timeout(stall, response.chunk()).await.map_err(stalled)? {
                Ok(Some(bytes)) => stream.feed(&bytes, start.elapsed(), reply)?,
                Err(error) if !stream.is_whole => return Err(broke("the stream was cut", error)),
                Ok(None) | Err(_) => break,
            }
        }
        stream.finish(start.elapsed(), reply)
    }
}

async fn answer(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await
        && bytes.len() < MOST_ANSWER_BYTES
    {
        bytes.extend(chunk);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_scheme_or_version_or_end_in_a_route() {
        let cases = [
            ("localhost:8080", "http://localhost:8080/v1/chat/completions"),
            ("https://a.invalid/v1/", "https://a.invalid/v1/chat/completions"),
            ("https://a.invalid/llm", "https://a.invalid/llm/v1/chat/completions"),
            ("https://a.invalid/v1beta/openai?x=1", "https://a.invalid/v1beta/openai/chat/completions?x=1"),
            ("http://a.invalid/chat/completions", "http://a.invalid/chat/completions"),
            ("http://a.invalid/v1/completions", "http://a.invalid/v1/completions"),
            ("http://a.invalid/v1/rerank", "http://a.invalid/v1/rerank"),
            ("http://a.invalid/embedding", "http://a.invalid/embedding"),
            ("http://a.invalid/completion", "http://a.invalid/completion"),
        ];
        for (address, url) in cases {
            let endpoint = Endpoint::new(address, Duration::ZERO).unwrap();
            assert_eq!(endpoint.url(endpoint.route.path(), endpoint.route.is_versioned()).as_str(), url);
        }
    }
}
