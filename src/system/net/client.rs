//! Sends a request to one service, and again if that may help.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use backon::{BlockingRetryable, ConstantBuilder};
use reqwest::Url;
use reqwest::blocking::{self, Response};
use reqwest::header::{LOCATION, RANGE};
use reqwest::redirect::Policy;
use serde::de::DeserializeOwned;

use super::{Failure, choose_tls_provider};
use crate::system::process::Cancel;

const RETRIES: usize = 2;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);
/// A limit that ends within this is waited for. Hugging Face counts requests over five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;
const LONGEST_DOCUMENT: u64 = 64 << 20;

/// Asks one service for documents and files. A failure on the far side is a [`Failure`].
pub struct Client<'a> {
    service: &'static str,
    token: Option<Token>,
    pub(super) cancel: &'a Cancel,
    pub(super) say: &'a dyn Fn(&str),
    pools: RefCell<HashMap<Way, blocking::Client>>,
}

/// It is sent only to the scheme, host and port of its `home`.
struct Token {
    home: Url,
    value: String,
}

/// How an address is reached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Way {
    is_local: bool,
    is_encrypted: bool,
}

/// Whether `url` is on the loopback interface, where no proxy can reach it.
pub fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == "localhost" || host.ends_with(".localhost") || host.parse().is_ok_and(is_own)
}

/// The address or the token in a variable. A CI job sets an empty one for a secret that it lacks.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

impl<'a> Client<'a> {
    /// `say` is told of waits and of progress.
    pub fn new(service: &'static str, cancel: &'a Cancel, say: &'a dyn Fn(&str)) -> Self {
        Self { service, token: None, cancel, say, pools: RefCell::default() }
    }

    pub fn with_token(self, home: &Url, value: Option<String>) -> Self {
        Self { token: value.map(|value| Token { home: home.clone(), value }), ..self }
    }

    pub fn json<T: DeserializeOwned>(&self, url: &Url) -> Result<T> {
        self.with_retries(|| {
            let mut body = Vec::new();
            self.get(url, None)?.take(LONGEST_DOCUMENT).read_to_end(&mut body).map_err(Failure::outage)?;
            Ok(serde_json::from_slice(&body).context("its answer cannot be read").map_err(Failure::outage)?)
        })
    }

    /// Makes `attempt` again after an outage, and after a limit that ends soon.
    pub(super) fn with_retries<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let may_pass = |error: &anyhow::Error| match Failure::of(error) {
            Some(Failure::Outage(_)) => true,
            Some(Failure::Limit(wait)) => *wait <= LONGEST_WAIT,
            _ => false,
        };
        // Where a wait is cancelled, the next request says so.
        let wait_for_limit = |error: &anyhow::Error, pause: Duration| {
            if let Some(Failure::Limit(wait)) = Failure::of(error) {
                let seconds = (*wait + pause).as_secs();
                (self.say)(&format!("{}'s limit on requests is reached; waiting {seconds} s", self.service));
                let _ = self.cancel.sleep(*wait);
            }
        };
        let cancel = self.cancel.clone();
        attempt
            .retry(ConstantBuilder::new().with_delay(PAUSE_BETWEEN_TRIES).with_max_times(RETRIES))
            .sleep(move |pause| _ = cancel.sleep(pause))
            .when(may_pass)
            .notify(wait_for_limit)
            .call()
    }

    /// One try, for all of `url` or for a `range` of its bytes.
    ///
    /// Redirects are followed here, so that each hop gets its own choice of proxy and token. reqwest would give
    /// the token back to a stranger who redirects within its own host.
    pub(super) fn get(&self, url: &Url, range: Option<&str>) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            self.cancel.check()?;
            let response = self.send(&url, range)?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(&String::from_utf8_lossy(location.as_bytes())).ok()) {
                Some(next) => url = next,
                None if response.status().is_success() => return Ok(response),
                None => bail!(Failure::of_response(response)),
            }
        }
        bail!(Failure::Outage(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    fn send(&self, url: &Url, range: Option<&str>) -> Result<Response> {
        let mut request = self.pool(url)?.get(url.clone());
        if let Some(token) = self.token.as_ref().filter(|token| token.home.origin() == url.origin()) {
            request = request.bearer_auth(&token.value);
        }
        if let Some(range) = range {
            request = request.header(RANGE, format!("bytes={range}"));
        }
        // An address that we are redirected to may be signed, so no error shows it.
        match request.send().map_err(reqwest::Error::without_url) {
            Ok(response) => Ok(response),
            Err(error) if error.is_builder() => {
                Err(error).context(format!("the address or the token for {} is not valid", self.service))
            }
            Err(error) => bail!(Failure::outage(error)),
        }
    }

    /// The connections that can reach `url`.
    fn pool(&self, url: &Url) -> Result<blocking::Client> {
        let way = Way { is_local: is_this_machine(url), is_encrypted: url.scheme() == "https" };
        if let Some(pool) = self.pools.borrow().get(&way) {
            return Ok(pool.clone());
        }
        choose_tls_provider();
        let mut builder = blocking::Client::builder()
            .user_agent(concat!("llamatrack/", env!("CARGO_PKG_VERSION")))
            .timeout(LONGEST_SILENCE)
            .redirect(Policy::none());
        if way.is_local {
            builder = builder.no_proxy();
        }
        if !way.is_encrypted {
            // Reading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let pool = builder.build()?;
        self.pools.borrow_mut().insert(way, pool.clone());
        Ok(pool)
    }
}
