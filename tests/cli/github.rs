//! A stand-in for GitHub on loopback: its API on one port, and its files on another.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

const REPOSITORY: &str = "/repos/ggml-org/llama.cpp/";

/// Names and contents. Content that starts with `->` makes a symbolic link.
pub type Files = Vec<(String, String)>;

/// The files of each asset of a build, by the asset's name. A build with none has a tag but no release.
pub type Assets = Box<dyn Fn(u64) -> Vec<(String, Files)> + Send>;

/// One request, as the stand-in saw it.
#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
}

/// What the stand-in serves, and what it has been asked.
pub struct State {
    /// The commit of each build that has a tag.
    pub tags: BTreeMap<u64, String>,
    pub assets: Assets,
    /// Older builds have no digest.
    pub first_with_digest: u64,
    /// The request to the API with this index is refused, and told to wait for so many seconds.
    pub refusal: Option<(usize, u64)>,
    /// The download with this index ends halfway.
    pub cut: Option<usize>,
    /// The download with this index has a wrong byte.
    pub damaged: Option<usize>,
    /// Every download from this index on is refused.
    pub outage: Option<usize>,
    pub api_requests: Vec<Request>,
    pub downloads: Vec<Request>,
}

/// The two servers, which live as long as the tests do.
pub struct Github {
    pub api: String,
    state: Arc<Mutex<State>>,
}

/// A zip or a tar.gz, as `name` says.
pub fn archive(name: &str, files: &Files) -> Vec<u8> {
    if name.ends_with(".zip") {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, content) in files {
            if let Some(target) = content.strip_prefix("->") {
                zip.add_symlink(path, target, SimpleFileOptions::DEFAULT).unwrap();
            } else {
                zip.start_file(path, SimpleFileOptions::DEFAULT).unwrap();
                zip.write_all(content.as_bytes()).unwrap();
            }
        }
        return zip.finish().unwrap().into_inner();
    }
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        if let Some(target) = content.strip_prefix("->") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_size(0);
            tar.append_link(&mut header, path, target).unwrap();
        } else {
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    Some(Request { path, headers: lines.filter_map(header).collect() })
}

/// Answers requests on a free port, and gives its address.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            if let Some(request) = read_request(&stream) {
                // The client may have gone.
                let _ = stream.write_all(&answer(request));
            }
        }
    });
    address
}

impl Github {
    pub fn start(tags: BTreeMap<u64, String>, assets: Assets) -> Self {
        let state = Arc::new(Mutex::new(State {
            tags,
            assets,
            first_with_digest: 0,
            refusal: None,
            cut: None,
            damaged: None,
            outage: None,
            api_requests: Vec::new(),
            downloads: Vec::new(),
        }));
        let (for_files, for_api) = (state.clone(), state.clone());
        let files = serve(move |request| for_files.lock().unwrap().download(request));
        let api = serve(move |request| for_api.lock().unwrap().answer(request, &files));
        Self { api, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, request: Request, files: &str) -> Vec<u8> {
        self.api_requests.push(request.clone());
        if let Some((index, wait)) = self.refusal
            && index + 1 == self.api_requests.len()
        {
            let reset = jiff::Timestamp::now().as_second().unsigned_abs() + wait;
            let headers = format!("x-ratelimit-remaining: 0\r\nx-ratelimit-reset: {reset}\r\n");
            return response("403 Forbidden", &headers, br#"{"message": "API rate limit exceeded"}"#);
        }
        match request.path.strip_prefix(REPOSITORY).and_then(|path| self.document(path, files)) {
            Some(document) => response("200 OK", "", document.to_string().as_bytes()),
            None => response("404 Not Found", "", br#"{"message": "Not Found"}"#),
        }
    }

    fn document(&self, path: &str, files: &str) -> Option<Value> {
        if let Some(start) = path.strip_prefix("git/matching-refs/tags/b") {
            let reference =
                |(number, commit)| json!({ "ref": format!("refs/tags/b{number}"), "object": { "sha": commit } });
            let matching = self.tags.iter().filter(|(number, _)| number.to_string().starts_with(start));
            return Some(matching.map(reference).collect());
        }
        // Pull request N and the Nth of January 2025 both give build 5600 + N, under a hash that no tag has.
        let untagged = |number: &str| Some(format!("{:c<40}", 5600 + number.parse::<u64>().ok()?));
        if let Some(number) = path.strip_prefix("pulls/") {
            return Some(json!({ "merged": number != "99", "merge_commit_sha": untagged(number)? }));
        }
        if let Some(day) = path.strip_prefix("commits?per_page=1&until=2025-01-") {
            return Some(json!([{ "sha": untagged(&day[..2])? }]));
        }
        if let Some((base, hash)) = path.strip_suffix("c?per_page=1").and_then(|ends| ends.split_once("...")) {
            let behind = base.strip_prefix("compare/b")?.parse::<u64>().ok()? - hash[..4].parse::<u64>().ok()?;
            return Some(json!({ "ahead_by": 0, "behind_by": behind }));
        }
        if let Some(ends) = path.strip_prefix("compare/b") {
            let (older, newer) = ends.split_once("...b")?;
            let commit = |number: u64| json!({ "sha": format!("{number:040}"), "commit": { "message": format!("build {number}\n\nmore") } });
            let numbers = older.parse::<u64>().ok()? + 1..=newer.parse().ok()?;
            return Some(json!({ "commits": numbers.map(commit).collect::<Vec<_>>() }));
        }
        let number: u64 = path.strip_prefix("releases/tags/b")?.parse().ok()?;
        let mut assets = Vec::new();
        for (name, content) in (self.assets)(number) {
            let bytes = archive(&name, &content);
            let digest =
                (number >= self.first_with_digest).then(|| format!("sha256:{}", hex::encode(Sha256::digest(&bytes))));
            let url = format!("{files}/download/{number}/{name}");
            assets.push(json!({ "name": name, "size": bytes.len(), "digest": digest, "browser_download_url": url }));
        }
        if assets.is_empty() { None } else { Some(json!({ "assets": assets })) }
    }

    /// As on GitHub, an asset's address redirects to its bytes.
    fn download(&mut self, request: Request) -> Vec<u8> {
        if let Some(rest) = request.path.strip_prefix("/download") {
            assert!(!request.headers.contains_key("authorization"), "a token went to the files' host");
            return response("302 Found", &format!("Location: {rest}\r\n"), b"");
        }
        let index = Some(self.downloads.len());
        self.downloads.push(request.clone());
        if self.outage.is_some() && index >= self.outage {
            return response("503 Service Unavailable", "", b"");
        }
        let (number, name) = request.path[1..].split_once('/').unwrap();
        let (_, files) = (self.assets)(number.parse().unwrap()).into_iter().find(|(own, _)| own == name).unwrap();
        let mut bytes = archive(name, &files);
        let length = bytes.len();
        if index == self.damaged {
            bytes[length / 2] ^= 1;
        }
        let mut whole = match request.headers.get("range") {
            Some(range) => {
                let start: usize = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap();
                let header = format!("Content-Range: bytes {start}-{}/{length}\r\n", length - 1);
                response("206 Partial Content", &header, &bytes[start..])
            }
            None => response("200 OK", "", &bytes),
        };
        if index == self.cut {
            whole.truncate(whole.len() - length / 2);
        }
        whole
    }
}
