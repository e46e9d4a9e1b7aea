//! Why a request brought nothing, and whether to try it again.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::HeaderMap;

/// GitHub asks for this wait where it names none.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_EXCUSE: u64 = 4096;

/// What went wrong on the far side. Any other error of a request is this machine's.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The network or the server is in trouble, which may pass.
    Outage(String),
    /// A limit on requests is reached, and ends after so long.
    Limit(Duration),
    /// The server will give the same answer again.
    Refusal(StatusCode),
    /// A file is not what was promised. This says how.
    Damage(String),
}

impl Failure {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Refusal(StatusCode::NOT_FOUND | StatusCode::GONE))
    }

    pub(super) fn outage(error: impl Into<anyhow::Error>) -> Self {
        Self::Outage(format!("{:#}", error.into()))
    }

    /// What an answer that is no success means.
    pub(super) fn of_response(mut response: Response) -> Self {
        let mut excuse = Vec::new();
        // The status says enough if the body breaks off.
        let _ = response.by_ref().take(LONGEST_EXCUSE).read_to_end(&mut excuse);
        Self::of_answer(response.status(), response.headers(), &String::from_utf8_lossy(&excuse))
    }

    fn of_answer(status: StatusCode, headers: &HeaderMap, excuse: &str) -> Self {
        match (status, named_wait(headers)) {
            (StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS, Some(wait)) => Self::Limit(wait),
            (StatusCode::TOO_MANY_REQUESTS, None) => Self::Limit(USUAL_WAIT),
            // GitHub's secondary limit may show in nothing but its words.
            (StatusCode::FORBIDDEN, None) if excuse.contains("rate limit") => Self::Limit(USUAL_WAIT),
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                Self::Outage(format!("the server answered {status}"))
            }
            _ => Self::Refusal(status),
        }
    }
}

/// The wait that the headers ask for, in the standard's way, in GitHub's or in Hugging Face's.
fn named_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| text(name)?.parse::<u64>().ok();
    let until_reset = || {
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()))
    };
    // As in `"api";r=0;t=55`, which every answer has: requests left, and seconds until there are new ones.
    let rest_of_window = || {
        let field = |key: &str| text("ratelimit")?.split(';').find_map(|field| field.trim().strip_prefix(key));
        field("t=").filter(|_| field("r=") == Some("0"))?.parse().ok()
    };
    number("retry-after").or_else(until_reset).or_else(rest_of_window).map(Duration::from_secs)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outage(why) | Self::Damage(why) => f.write_str(why),
            Self::Limit(wait) => write!(f, "its rate limit is reached for {} min", wait.as_secs().div_ceil(60).max(1)),
            Self::Refusal(status) => write!(f, "the server answered {status}"),
        }
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_told_from_a_refusal_in_each_services_way() {
        let limit = |seconds| Failure::Limit(Duration::from_secs(seconds));
        let refusal = Failure::Refusal(StatusCode::FORBIDDEN);
        let cases = [
            (403, ("retry-after", "7"), "", limit(7)),
            (403, ("x-ratelimit-remaining", "41"), "You have exceeded a secondary rate limit.", limit(60)),
            (403, ("x-ratelimit-remaining", "41"), "Resource not accessible", refusal.clone()),
            (429, ("ratelimit", r#""resolvers";r=0;t=212"#), "", limit(212)),
            (403, ("ratelimit", r#""resolvers";r=2999;t=212"#), "This model is gated.", refusal),
            (429, ("retry-after", "Fri, 01 Jan 2027 00:00:00 GMT"), "", limit(60)),
        ];
        for (status, (name, value), excuse, expected) in cases {
            let mut headers = HeaderMap::new();
            headers.insert(name, value.parse().unwrap());
            assert_eq!(Failure::of_answer(StatusCode::from_u16(status).unwrap(), &headers, excuse), expected);
        }
    }
}
