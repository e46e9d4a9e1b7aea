//! Twins of models on a stand-in for Hugging Face, which has their headers and zeros for their weights.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::gguf::{Header, mixture};
use crate::project::*;

/// What the stand-in serves, and what it has sent.
#[derive(Default)]
struct State {
    /// Each file's header and length.
    files: BTreeMap<String, (Vec<u8>, u64)>,
    ignores_ranges: bool,
    /// So many of the next answers end halfway.
    cuts: usize,
    needs_token: bool,
    bytes_sent: u64,
}

/// The stand-in, which lives as long as the tests do.
struct Hub {
    address: String,
    state: Arc<Mutex<State>>,
}

impl State {
    fn answer(&mut self, mut stream: &TcpStream) -> io::Result<()> {
        let lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request: Vec<String> = lines.collect();
        let path = request[0].split(' ').nth(1).unwrap();
        let mut head = |status: &str, length: u64, more: &str| {
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n{more}\r\n")
        };
        if self.needs_token && !request.contains(&"authorization: Bearer hf_test".to_owned()) {
            return head("401 Unauthorized", 0, "");
        }
        if path == "/api/models/maker/model-GGUF?blobs=true" {
            let files = Vec::from_iter(self.files.keys().map(|name| json!({ "rfilename": name })));
            let listing = json!({ "siblings": files }).to_string();
            head("200 OK", listing.len() as u64, "")?;
            return stream.write_all(listing.as_bytes());
        }
        if let Some(name) = path.strip_prefix("/maker/model-GGUF/resolve/main/") {
            return head("302 Found", 0, &format!("Location: /store/{name}\r\n"));
        }
        let Some((header, length)) = path.strip_prefix("/store/").and_then(|name| self.files.get(name)) else {
            return head("404 Not Found", 0, "");
        };
        let (mut start, mut end) = (0, *length);
        match request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-')) {
            Some((first, last)) if !self.ignores_ranges => {
                (start, end) = (first.parse().unwrap(), end.min(last.parse::<u64>().unwrap() + 1));
                head(
                    "206 Partial Content",
                    end - start,
                    &format!("Content-Range: bytes {start}-{}/{length}\r\n", end - 1),
                )?;
            }
            _ => head("200 OK", end, "")?,
        }
        if self.cuts > 0 {
            self.cuts -= 1;
            end = start.midpoint(end);
        }
        self.bytes_sent += end - start;
        let from_start = header.get(start as usize..).unwrap_or_default();
        io::copy(&mut from_start.chain(io::repeat(0)).take(end - start), &mut stream).map(drop)
    }
}

impl Hub {
    fn start(model: &Header, count: usize) -> Self {
        let name = |index: usize| format!("Q4_K_M/model-Q4_K_M-{:05}-of-{count:05}.gguf", index + 1);
        let files = model.split(count).iter().enumerate().map(|(index, part)| (name(index), part.write())).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let hub = Self { address, state: Arc::new(Mutex::new(State { files, ..State::default() })) };
        let state = hub.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // The client leaves once it has the header.
                let _ = state.lock().unwrap().answer(&stream);
            }
        });
        hub
    }

    /// Makes `command` take the stand-in for Hugging Face.
    fn direct<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("HF_ENDPOINT", &self.address).env("NO_PROXY", "127.0.0.1").env_remove("HF_TOKEN")
    }

    fn run(&self, project: &Project, line: &str) -> Outcome {
        Outcome::from(self.direct(&mut project.command(line)))
    }
}

#[test]
fn two_layers_of_a_split_model_of_100_gb_take_little_download_and_memory() {
    let (project, hub) = (Project::empty(), Hub::start(&mixture(2048, 400, 106, 150_000), 20));
    assert!(hub.state.lock().unwrap().files.values().map(|(_, length)| length).sum::<u64>() > 100_000_000_000);
    let line = "model synth --like maker/model-GGUF:q4_k_m --synth layers=2 --output twin.gguf";
    // An allocation past 200 MB fails. The child's peak would count this process's memory too.
    let mut limited = project.program("sh");
    limited.args(["-c", &format!("ulimit -d 195000 && exec \"$0\" {line}"), env!("CARGO_BIN_EXE_llamatrack")]);
    Outcome::from(hub.direct(&mut limited)).expect(0);
    assert!(hub.state.lock().unwrap().bytes_sent < 50_000_000);
    let json = project.run("model inspect twin.gguf --json").expect(0).json();
    assert_eq!(json!([json["layers"], json["tensors"], json["experts"]]), json!([2, 6, 106]));
    assert!(json["bytes"].as_u64().unwrap() > 2 * 200_000_000, "the twin could have been held in memory");
}

#[test]
fn broken_answers_and_a_server_without_ranges_give_the_same_twin() {
    let model = mixture(256, 4, 2, 5000);
    let (project, hub) = (Project::empty(), Hub::start(&model, 2));
    let twin = |name: &str| {
        hub.run(&project, &format!("model synth --like {name} --output twin.gguf")).expect(0);
        fs::read(project.repo().join("twin.gguf")).unwrap()
    };
    let plain = twin("maker/model-GGUF");
    assert!(Header::read(&plain).0 == model);
    hub.state.lock().unwrap().cuts = 2;
    assert!(twin("maker/model-GGUF/Q4_K_M/model-Q4_K_M-00002-of-00002.gguf") == plain);
    hub.state.lock().unwrap().ignores_ranges = true;
    assert!(twin("https://huggingface.co/maker/model-GGUF/blob/main/Q4_K_M/model-Q4_K_M-00001-of-00002.gguf") == plain);
}

#[test]
fn what_the_hub_does_not_give_is_named() {
    let (project, hub) = (Project::empty(), Hub::start(&mixture(256, 4, 2, 10), 2));
    let line = |name: &str| format!("model synth --like {name} --output twin.gguf");
    hub.run(&project, &line("maker/model-GGUF:Q8_0")).expect(1).says("no Q8_0 model").says("Q4_K_M-00001-of");
    hub.run(&project, &line("maker/other")).expect(1).says("404").says("check the name");
    hub.state.lock().unwrap().needs_token = true;
    hub.run(&project, &line("maker/model-GGUF")).expect(1).says("HF_TOKEN");
    Outcome::from(hub.direct(&mut project.command(&line("maker/model-GGUF"))).env("HF_TOKEN", "hf_test")).expect(0);
    *hub.state.lock().unwrap() = State::default();
    hub.run(&project, &line("maker/model-GGUF")).expect(1).says("no GGUF model");
}

#[test]
#[ignore = "slow"]
fn one_command_measures_on_a_twin_and_the_next_needs_no_network() {
    let project = Project::llama(&["GGUF_VERSION 3", "GGUF_VERSION 3"]);
    let hub = Hub::start(&mixture(256, 6, 2, 10), 1);
    let line = "compare @0 @1 --synth like=maker/model-GGUF:Q4_K_M,layers=2";
    hub.run(&project, line).expect(3).says("a twin cannot show a change that needs trained weights");
    assert!(project.logs().contains("twin-of-model-GGUF-Q4_K_M-x2-"));
    hub.state.lock().unwrap().files.clear();
    hub.run(&project, line).expect(3);
    hub.run(&project, &format!("{line} --model m.gguf")).expect(2).says("not both");
}
