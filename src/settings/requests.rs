//! The user's own requests to a server: JSON bodies, JSON Lines, or a pasted `curl` line.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::route::{Body, Route};
use super::shell::commands_in;
use crate::record::{counted, digest};
use crate::system::files::read_verbatim;

const MOST_MIB: u64 = 64;
const DATA_FLAGS: &[&str] = &["-d", "--data", "--data-raw", "--data-binary", "--json"];

/// What a server is sent, where that is not the usual load.
#[derive(Clone, Debug, Default)]
pub struct OwnRequests {
    /// They are used in turn. One with no prompt only adds its fields to ours.
    pub bodies: Arc<[Body]>,
    pub route: Option<Route>,
    /// The bearer token of a `curl` line.
    pub key: Option<String>,
    pub dataset: Option<Arc<[String]>>,
    /// Requests are sent for so long, whatever their number.
    pub duration: Option<Duration>,
    /// Each request opens a conversation of so many turns.
    pub turns: Option<u32>,
}

impl OwnRequests {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_verbatim(path, MOST_MIB).map_err(anyhow::Error::from);
        text.and_then(|text| Self::parse(&text, path))
            .with_context(|| format!("cannot read --request {}", path.display()))
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("```")).collect();
        let text = lines.join("\n");
        if text.trim_start().starts_with(['{', '[']) {
            return Ok(Self { bodies: bodies_in(&text)?, ..Self::default() });
        }
        let (words, unset) = words_of_curl(&text)?;
        let mut requests = Self::default();
        for (index, word) in words.iter().enumerate() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) if flag.starts_with("--") => (flag, value),
                _ => (word.as_str(), words.get(index + 1).map_or("", String::as_str)),
            };
            if DATA_FLAGS.contains(&flag) {
                if let Some(variable) = unset.iter().find(|variable| value.contains(*variable)) {
                    bail!(
                        "its body uses {variable}, which is not set here\nhint: set it, or write its value in its place"
                    );
                }
                requests.bodies = match value.strip_prefix('@') {
                    Some(file) => bodies_in(
                        &read_verbatim(&path.with_file_name("").join(file), MOST_MIB).context(file.to_owned())?,
                    )?,
                    None => bodies_in(value)?,
                };
            } else if let Some((name, token)) = word.split_once(": Bearer ")
                && name.eq_ignore_ascii_case("authorization")
            {
                requests.key = Some(token.trim().to_owned());
            } else if is_address(word) && requests.route.is_none() {
                requests.route = Some(route_of(word)?);
            }
        }
        ensure!(!requests.bodies.is_empty(), "the curl line sends no body\nhint: it needs -d or --json");
        Ok(requests)
    }

    /// The route that the user chose, or that their requests are written for.
    pub fn wanted_route(&self) -> Option<Route> {
        self.route.or_else(|| self.bodies.iter().find_map(Route::of))
    }

    /// All that shapes the load, in words, or nothing for the usual one.
    pub fn description(&self) -> Vec<String> {
        let mut parts = Vec::new();
        if !self.bodies.is_empty() {
            let print = digest(self.bodies.iter().map(|body| Value::from(body.clone()).to_string()));
            parts.push(format!("{} {print:.12}", counted(self.bodies.len(), "own request")));
        }
        parts.extend(self.dataset.as_ref().map(|texts| format!("data set {:.12}", digest(texts.iter()))));
        parts.extend(self.route.map(|route| format!("to {}", route.path())));
        parts.extend(self.duration.map(|span| format!("for {} s", span.as_secs_f64())));
        parts.extend(self.turns.map(|turns| format!("{turns} turns")));
        parts
    }
}

/// The words of a `curl` line, and the variables that are left in them because they are not set.
/// The server's address and its key are often such, and are not needed.
fn words_of_curl(text: &str) -> Result<(Vec<String>, Vec<String>)> {
    const NO_CURL: &str =
        "it is neither JSON nor a curl line\nhint: save the request's body, or the whole curl command";
    ensure!(text.contains("curl"), NO_CURL);
    let (commands, mut unset) = (commands_in(text).map_err(|why| anyhow!(why))?, Vec::new());
    let value_of = |name: &str| {
        std::env::var(name).ok().or_else(|| {
            unset.push(format!("${name}"));
            unset.last().cloned()
        })
    };
    let words = commands.first().context(NO_CURL)?.words(value_of).map_err(|why| anyhow!(why))?;
    ensure!(words.iter().take(2).any(|word| word == "curl" || word == "curl.exe"), NO_CURL);
    Ok((words, unset))
}

fn is_address(word: &str) -> bool {
    let has_host = word.contains("://") || word.starts_with(['$', '1']) || word.starts_with("localhost");
    has_host && word.contains('/') && !word.contains(char::is_whitespace) && !word.contains('"')
}

/// Only the path counts: requests always go to the server that llamatrack starts.
fn route_of(address: &str) -> Result<Route> {
    let path = address.split('?').next().unwrap_or_default().trim_end_matches('/');
    Route::at(path).with_context(|| {
        let route = path.rsplit('/').next().unwrap_or_default();
        format!(
            "it goes to /{route}\nhint: only completions, chat completions, embeddings and reranking can be measured"
        )
    })
}

fn bodies_in(text: &str) -> Result<Arc<[Body]>> {
    let mut bodies = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let items = match value.map_err(|error| anyhow!("{error}\nhint: a body must be valid JSON"))? {
            Value::Array(items) => items,
            other => vec![other],
        };
        for item in items {
            let Value::Object(body) = item else { bail!("request {} is no JSON object", bodies.len() + 1) };
            bodies.push(body);
        }
    }
    ensure!(!bodies.is_empty(), "it holds no request");
    Ok(bodies.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_reads_the_same_in_every_form() {
        let parse = |text: &str| OwnRequests::parse(text, Path::new("r")).map_err(|error| error.to_string());
        let plain = parse(r#"{"prompt": "a b"}"#).unwrap();
        let forms = [
            ("[{\"prompt\":\"a b\"}]", None),
            (
                "```sh\n$ curl http://host:8080/v1/completions \\\n -d '{\"prompt\":\n\"a b\"}' | jq\n```",
                Some(Route::Completions),
            ),
            (r#"curl.exe --url localhost:1/completion --data="{\"prompt\": \"a b\"}""#, Some(Route::Llama)),
        ];
        for (text, route) in forms {
            let requests = parse(text).unwrap();
            assert_eq!((&requests.bodies, requests.route), (&plain.bodies, route), "{text}");
        }
        assert_eq!(parse("curl -H 'Authorization: Bearer k' -d {}").unwrap().key.unwrap(), "k");
        assert!(parse("curl $NO_SUCH_HOST/completion -d {}").is_ok());
        assert!(parse(r#"curl -d "{\"prompt\": \"$NO_SUCH_TEXT\"}""#).unwrap_err().contains("$NO_SUCH_TEXT"));
        assert_eq!(parse("curl http://h/v1/embeddings -d {}").unwrap().route, Some(Route::Embeddings));
        assert!(parse("curl http://h/tokenize -d {}").unwrap_err().contains("goes to /tokenize"));
        assert!(parse("{\"a\": 1}\n{\"a\": }").unwrap_err().contains("line 2"));
    }
}
