//! How models come over the network: tokens, proxies, limits, and llama.cpp's `-hf`.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::gguf::mixture;
use crate::github::{Request, response, serve};
use crate::project::*;

const TWIN: &str = "model synth --like o/m-GGUF/m-Q8_0.gguf --output twin.gguf";

/// A server, and all that it has been asked.
struct Server {
    address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` also gets the number of earlier requests.
    fn start(answer: impl Fn(&Request, usize) -> Vec<u8> + Send + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let address = serve(move |request| {
            let mut seen = seen.lock().unwrap();
            seen.push(request.clone());
            answer(&request, seen.len() - 1)
        });
        Self { address, requests }
    }

    fn header(&self, name: &str) -> Vec<Option<String>> {
        self.requests.lock().unwrap().iter().map(|request| request.headers.get(name).cloned()).collect()
    }
}

fn model() -> Vec<u8> {
    let (mut bytes, length) = mixture(256, 1, 2, 10).write();
    bytes.resize(length as usize, 0);
    bytes
}

/// The answer of a repository that has one model, with its draft and its projector.
fn repository(request: &Request) -> Vec<u8> {
    let bytes = model();
    if request.path.starts_with("/api/") {
        let lfs = json!({ "sha256": hex::encode(Sha256::digest(&bytes)) });
        let files = ["mtp-m-Q8_0.gguf", "mmproj-F16.gguf", "m-Q8_0.gguf"]
            .map(|name| json!({ "rfilename": name, "size": bytes.len(), "lfs": lfs }));
        return response("200 OK", "", json!({ "siblings": files }).to_string().as_bytes());
    }
    let Some(range) = request.headers.get("range") else { return response("200 OK", "", &bytes) };
    let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
    let (first, last) = (first.parse().unwrap(), last.parse().unwrap_or(usize::MAX).min(bytes.len() - 1));
    let header = format!("Content-Range: bytes {first}-{last}/{}\r\n", bytes.len());
    response("206 Partial Content", &header, &bytes[first..=last])
}

fn command(project: &Project, endpoint: &str, line: &str) -> Command {
    let mut command = project.command(line);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "MODEL_ENDPOINT"] {
        command.env_remove(name);
    }
    command.env("HF_ENDPOINT", endpoint).env("HF_HOME", project.path("hf")).env("LLAMA_CACHE", project.path("llama"));
    command
}

#[test]
fn the_token_of_a_login_goes_to_the_hub_and_follows_no_redirect_out_of_it() {
    let project = Project::empty();
    fs::create_dir(project.path("hf")).unwrap();
    fs::write(project.path("hf/token"), "hf_test\n").unwrap();
    let store = Server::start(|request, _| match request.path.as_str() {
        "/first" => response("302 Found", "Location: /second\r\n", b""),
        _ => repository(request),
    });
    let location = format!("Location: {}/first\r\n", store.address);
    let hub = Server::start(move |_, _| response("302 Found", &location, b""));
    Outcome::from(&mut command(&project, &hub.address, TWIN)).expect(0);
    assert_eq!(hub.header("authorization"), [Some("Bearer hf_test".to_owned())]);
    assert_eq!(store.header("authorization"), [None, None]);
}

/// A SOCKS5 proxy that leads every name to `server`. It gives its address, and the names that it was asked for.
fn socks_proxy(server: &Server) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5h://{}", listener.local_addr().unwrap());
    let names = Arc::new(Mutex::new(Vec::new()));
    let (asked, target) = (names.clone(), server.address.replace("http://", ""));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut message = [0; 300];
            assert!(client.read(&mut message).unwrap() > 0);
            client.write_all(&[5, 0]).unwrap();
            let length = client.read(&mut message).unwrap();
            asked.lock().unwrap().push(String::from_utf8_lossy(&message[5..length - 2]).into_owned());
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            let mut server = TcpStream::connect(&target).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || io::copy(&mut from, &mut to));
            // The client leaves once it has the header.
            let _ = io::copy(&mut server, &mut client);
        }
    });
    (address, names)
}

#[test]
fn a_socks_proxy_carries_every_request_but_those_to_this_machine() {
    let project = Project::empty();
    let store = Server::start(|request, _| repository(request));
    let location = format!("Location: {}/file\r\n", store.address);
    let hub = Server::start(move |_, _| response("302 Found", &location, b""));
    let (proxy, names) = socks_proxy(&hub);
    Outcome::from(command(&project, "http://hub.invalid", TWIN).env("ALL_PROXY", proxy)).expect(0);
    assert_eq!(*names.lock().unwrap(), ["hub.invalid"]);
    assert_eq!(store.header("range").len(), 1);
}

#[test]
fn the_hubs_limit_is_waited_for_if_it_ends_soon_and_named_if_not() {
    let project = Project::empty();
    let limit = |seconds: u32| response("429 Too Many", &format!("RateLimit: \"api\";r=0;t={seconds}\r\n"), b"");
    let hub = Server::start(move |request, earlier| match earlier {
        0 => limit(0),
        1 => repository(request),
        _ => limit(1200),
    });
    let run = || Outcome::from(&mut command(&project, &hub.address, TWIN));
    run().expect(0).says("Hugging Face's limit on requests is reached; waiting 1 s");
    run().expect(1).says("rate limit is reached for 20 min");
    assert_eq!(hub.header("range").len(), 3);
}

/// A release whose programs write their arguments into `calls`.
fn release(project: &Project) {
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> '{}'\necho '[{{\"build_number\": 1, \"n_prompt\": 0, \"n_gen\": 8, \"avg_ts\": 50}}]'\n",
        project.path("calls").display()
    );
    for program in ["r/b9000/llama-bench", "r/b9000/llama-mtmd-cli"] {
        project.write(&[(program, &script)]);
        fs::set_permissions(project.repo().join(program), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

const SWEEP: &str = "sweep --binaries r --runs 1 --command 'llama-bench -hf o/m-GGUF -hft hf_test -n 8'";

#[test]
fn a_commands_hf_model_is_downloaded_once_before_any_run_and_is_in_the_setup() {
    let project = Project::empty();
    release(&project);
    // The download proper follows the list and a look at the file's length. It breaks off halfway.
    let hub = Server::start(|request, earlier| {
        let mut answer = repository(request);
        if earlier == 3 {
            answer.truncate(answer.len() / 2);
        }
        answer
    });
    let run = |more: &str| Outcome::from(&mut command(&project, &hub.address, &format!("{SWEEP} {more}")));
    run("--dry-run").expect(0).says("would first download m-Q8_0.gguf");
    run("--cache-limit 1").expect(0).says("resuming m-Q8_0.gguf");
    assert!(hub.header("authorization").iter().all(|token| token.as_deref() == Some("Bearer hf_test")));
    let calls = fs::read_to_string(project.path("calls")).unwrap();
    assert!(calls.contains("o--m-GGUF/m-Q8_0.gguf") && !calls.contains("-hf"), "{calls}");
    assert!(project.column("setup")[0].contains("m-Q8_0.gguf"), "{:?}", project.rows());

    let before = hub.header("range").len();
    run("--fresh").expect(0);
    assert_eq!(hub.header("range").len(), before + 1, "only the list is asked for again");
}

#[test]
fn the_copy_that_llama_cpp_has_downloaded_is_used_also_without_the_hub() {
    let project = Project::empty();
    release(&project);
    let hub = Server::start(|request, earlier| match earlier {
        0 => repository(request),
        _ => response("403 Forbidden", "", b""),
    });
    let run = || Outcome::from(&mut command(&project, &hub.address, &format!("{SWEEP} --fresh")));
    let calls = || fs::read_to_string(project.path("calls")).unwrap();
    fs::create_dir(project.path("llama")).unwrap();
    fs::write(project.path("llama/o_m-GGUF_m-Q8_0.gguf"), model()).unwrap();
    run().expect(0);
    assert!(calls().contains("llama/o_m-GGUF_m-Q8_0.gguf"));

    // Newer builds move it into Hugging Face's own cache.
    let moved = project.path("hf/hub/models--o--m-GGUF");
    fs::create_dir_all(moved.join("snapshots/abc")).unwrap();
    fs::create_dir_all(moved.join("refs")).unwrap();
    fs::write(moved.join("refs/main"), "abc").unwrap();
    fs::rename(project.path("llama/o_m-GGUF_m-Q8_0.gguf"), moved.join("snapshots/abc/m-Q8_0.gguf")).unwrap();
    run().expect(0).says("the copy here is used");
    assert!(calls().contains("snapshots/abc/m-Q8_0.gguf"));

    fs::remove_dir_all(moved).unwrap();
    run().expect(1).says("cannot download the model o/m-GGUF").says("403");
}

#[test]
fn a_program_for_images_also_gets_the_projector_unless_the_command_wants_none() {
    let project = Project::empty();
    release(&project);
    let hub = Server::start(|request, _| repository(request));
    let last_call = |flags: &str| {
        let line = format!("sweep --binaries r --runs 1 --command 'llama-mtmd-cli -hf o/m-GGUF {flags}'");
        Outcome::from(&mut command(&project, &hub.address, &line)).expect(0);
        fs::read_to_string(project.path("calls")).unwrap().lines().last().unwrap().to_owned()
    };
    let call = last_call("-p x");
    assert!(call.contains("--mmproj /") && call.contains("o--m-GGUF/mmproj-F16.gguf"), "{call}");
    let call = last_call("--no-mmproj -hfd o/m-GGUF:Q8_0");
    assert!(!call.contains("mmproj-F16") && call.contains("-md /") && !call.contains("-hfd"), "{call}");
}
