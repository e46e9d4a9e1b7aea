//! Every HTTP request but the load generator's: retries, limits on requests, proxies, resuming, and tokens.

mod client;
mod download;
mod failure;
mod remote;
mod tls;

pub use client::{Client, is_this_machine, variable};
pub use download::Download;
pub use failure::Failure;
pub use remote::RemoteFile;
pub use reqwest::{StatusCode, Url};
pub use tls::choose_tls_provider;
