//! A server under load: started on a free loopback port, warmed up, loaded, and stopped.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::command_line::CommandLine;
use super::interface::{Driven, Kind, LONG_CONTEXT, Program, Reading, Workload};
use super::server_figures::{add_turn_costs, read_replies};
use super::shorter::{self, Forms, Whole};
use crate::llama::era::Era;
use crate::llama::{Tool, flags};
use crate::record::metric::{
    DRAFT_ACCEPTANCE, E2E_MS, ERROR_RATE, LOAD_MS, OF_LOAD, OF_TIMING_LINES, OUTPUT, REPROCESSED_TOKENS, TOKENS_PER_S,
    TPOT_MS, TTFT_MS, TURN_TOKENS,
};
use crate::settings::{Body, Route};
use crate::settings::{CellPlan, OwnRequests, Traffic};
use crate::system::process::Job;
use crate::workload::load::conversation;
use crate::workload::load::{
    Client, Endpoint, Extent, LENGTH_FIELDS, Length, MOST_REQUESTS, Prompts, Replies, Schedule, TEXT_FIELDS,
};

pub const KIND: Kind = Kind { names: &["server", "llama-server"], takes_run_command: true, open };
inventory::submit!(KIND);

const PORT_VARIABLE: &str = "LLAMATRACK_PORT";
const READY_POLL: Duration = Duration::from_millis(20);
/// Where the user has set no limit, that of the whole run ends a request that hangs.
const LONGEST_REQUEST: Duration = Duration::from_secs(3600);
/// A synthetic model has a token for each byte.
const MOST_TOKENS_PER_WORD: u64 = 8;
/// Room for what a chat template and a further question add to a turn.
const TOKENS_OF_A_TEMPLATE: u64 = 256;
const LEAST_CONTEXT: u64 = 1024;

/// The workload that sends requests to a server, and is judged by the replies.
struct Server {
    command_line: CommandLine,
    traffic: Traffic,
    own: OwnRequests,
    /// The key that the server was told to ask for, or that the user's request has.
    key: Option<String>,
    /// Whether the server was told to cache no prompts, which a request's field must not override.
    is_cache_off: bool,
    is_greedy: bool,
    timeout: Duration,
}

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    let command_line = match &plan.run_command {
        Some(script) => CommandLine::of_script(script, plan),
        None => server_command(plan, threads),
    };
    let arguments = &command_line.arguments;
    let servers_key =
        flags::value_of(arguments, "--api-key").or(plan.variables.get("LLAMA_API_KEY").map(String::as_str));
    let key = servers_key.and_then(|keys| keys.split(',').next()).map(String::from);
    // Only a server on this machine inherits that variable, and no other may learn it.
    let inherited = std::env::var("OPENAI_API_KEY").ok().filter(|_| !plan.is_elsewhere);
    let key = key.or(plan.requests.key.clone()).or(inherited).filter(|key| !key.is_empty());
    let is_cache_off = flags::is_given(arguments, "--no-cache-prompt")
        || plan.variables.get("LLAMA_ARG_CACHE_PROMPT").is_some_and(|value| is_off(value));
    let mut own = plan.requests.clone();
    if own.wanted_route().is_none() && own.turns.is_none() && !own.bodies.iter().any(has_prompt) {
        own.route = route_of_purpose(arguments, plan);
    }
    Box::new(Server {
        command_line,
        traffic: plan.traffic,
        own,
        key,
        is_cache_off,
        is_greedy: plan.keeps_output(),
        timeout: plan.timeout.unwrap_or(LONGEST_REQUEST),
    })
}

/// The route of a server that was started to rank or to embed, and whose completions say nothing of that.
fn route_of_purpose(arguments: &[String], plan: &CellPlan) -> Option<Route> {
    let is_on = |flag: &str, variable: &str| {
        flags::is_given(arguments, flag) || plan.variables.get(variable).is_some_and(|value| !is_off(value))
    };
    if is_on("--rerank", "LLAMA_ARG_RERANKING") || flags::value_of(arguments, "--pooling") == Some("rank") {
        return Some(Route::Rerank);
    }
    // Every llama.cpp has this route, and it needs no pooling.
    is_on("--embedding", "LLAMA_ARG_EMBEDDINGS").then_some(Route::LlamaEmbedding)
}

fn is_off(value: &str) -> bool {
    ["0", "false", "off", "disabled"].contains(&value)
}

/// llama.cpp's server, with room for the cell's traffic. Its slots share the context.
fn server_command(plan: &CellPlan, threads: usize) -> CommandLine {
    let traffic = &plan.traffic;
    let context = longest_sequence(plan).max(LEAST_CONTEXT).saturating_mul(traffic.streams.into()).to_string();
    let slots = traffic.streams.to_string();
    let mut defaults = vec![("-c", context.as_str())];
    if traffic.streams > 1 {
        defaults.push(("-np", &slots));
    }
    CommandLine::of_tool(Tool::SERVER, plan, threads, &defaults, &[])
}

/// The most tokens that one request or conversation can hold. No text has more tokens than bytes.
fn longest_sequence(plan: &CellPlan) -> u64 {
    let own = &plan.requests;
    let mut prompt = match &own.dataset {
        Some(texts) => texts.iter().map(|text| text.len() as u64 + TOKENS_OF_A_TEMPLATE).max().unwrap_or_default(),
        None => u64::from(plan.traffic.prompt_words) * MOST_TOKENS_PER_WORD,
    };
    let mut reply = u64::from(plan.traffic.tokens);
    for body in own.bodies.iter() {
        if has_prompt(body) {
            prompt = prompt.max(Value::from(body.clone()).to_string().len() as u64 + TOKENS_OF_A_TEMPLATE);
        }
        let limits = LENGTH_FIELDS.map(|name| body.get(name).and_then(Value::as_u64));
        reply = limits.into_iter().flatten().fold(reply, u64::max);
    }
    match own.turns {
        Some(turns) => reply.saturating_add(TOKENS_OF_A_TEMPLATE).saturating_mul(turns.into()).saturating_add(prompt),
        None => prompt.saturating_add(reply),
    }
}

fn has_prompt(body: &Body) -> bool {
    ["prompt", "messages"].iter().chain(&TEXT_FIELDS).any(|name| body.contains_key(*name))
}

impl Workload for Server {
    fn command_line(&self) -> &CommandLine {
        &self.command_line
    }

    fn usual_metric(&self) -> &'static str {
        if self.generates() { TPOT_MS } else { E2E_MS }
    }

    fn is_test(&self, metric: &str) -> bool {
        if !self.generates() {
            return metric == E2E_MS;
        }
        // The times are medians, so only the throughput shows a few requests that stall.
        [TPOT_MS, TTFT_MS, TOKENS_PER_S, TURN_TOKENS].contains(&metric)
    }

    fn lengthening(&self) -> Option<&'static str> {
        let is_usual = self.command_line.tool().is_some() && self.own.description().is_empty();
        let is_short = u64::from(self.traffic.prompt_words + self.traffic.tokens) < LONG_CONTEXT;
        (is_usual && is_short).then_some("--prompt-words 4000")
    }

    fn shorter(&self, whole: &Whole<'_>) -> Option<Forms> {
        shorter::of_server(whole)
    }

    fn metrics(&self) -> Vec<&'static str> {
        if !self.generates() {
            let is_of_whole_replies = |name: &&str| name.starts_with("e2e") || *name == ERROR_RATE;
            return OF_LOAD.into_iter().filter(is_of_whole_replies).chain([LOAD_MS]).collect();
        }
        let of_turns: &[&str] = if self.own.turns.is_some() { &[TURN_TOKENS, REPROCESSED_TOKENS] } else { &[] };
        [&OF_LOAD[..], &OF_TIMING_LINES, &[OUTPUT, DRAFT_ACCEPTANCE], of_turns].concat()
    }

    fn conditions(&self) -> Vec<String> {
        [self.traffic.to_string()].into_iter().chain(self.own.description()).collect()
    }

    fn job(&self, program: &Program<'_>) -> Result<Job> {
        let port = program.port.context("a server was given no port")?.to_string();
        let mut job = self.command_line.job(program.staged, program.era, program.help)?;
        job.set(PORT_VARIABLE, &port);
        if self.command_line.tool().is_some() {
            job.command.extend(["--host", "127.0.0.1", "--port", &port].map(Into::into));
        }
        Ok(job)
    }

    fn is_server(&self) -> bool {
        true
    }

    fn await_server(&self, port: u16, is_alive: &(dyn Fn() -> bool + Sync)) -> Result<bool> {
        let client = self.client(port)?;
        while !client.is_ready() {
            if !is_alive() {
                return Ok(false);
            }
            std::thread::sleep(READY_POLL);
        }
        Ok(true)
    }

    fn drive(&self, port: u16, is_alive: &(dyn Fn() -> bool + Sync)) -> Result<Driven> {
        let mut client = self.client(port)?;
        let Traffic { requests, streams, prompt_words, tokens } = self.traffic;
        let streams = streams as usize;
        let mut prompts = Prompts::new(Length::exactly(prompt_words), Length::exactly(tokens));
        prompts.dataset = self.own.dataset.clone();
        prompts.bodies = self.own.bodies.clone();
        let send = |client: &Client, schedule: Schedule| schedule.run(client, &prompts, |_| is_alive());
        let mut warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        if self.own.wanted_route().is_none() && warm_up.failures().any(|failure| failure.code == 404) {
            client.endpoint.route = Route::Chat;
            client.introduce("");
            warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        }
        // Each of the user's requests is sent at least once.
        let mut schedule = Schedule::closed(self.own.bodies.len().max(requests as usize), streams);
        if let Some(duration) = self.own.duration {
            schedule.least = Extent { requests: 1, time: duration };
            schedule.most = Extent { requests: MOST_REQUESTS as usize, time: duration };
        }
        let Some(turns) = self.own.turns else {
            let replies = send(&client, schedule)?;
            let repeatable_s = self.may_repeat().then(|| warm_up.wall_s() + replies.wall_s());
            return Ok(Some(read_replies(&warm_up, &replies).map(|reading| Reading { repeatable_s, ..reading })));
        };
        client.endpoint.parameters.insert("cache_prompt".into(), (!self.is_cache_off).into());
        let conversations = conversation::hold(&client, &prompts, &schedule, turns, is_alive)?;
        let mut reading = read_replies(&warm_up, &Replies(conversations.concat()));
        if let Ok(reading) = &mut reading {
            add_turn_costs(reading, &conversation::turn_costs(&conversations));
        }
        Ok(Some(reading))
    }

    /// A server's figures come from its replies.
    fn read(&self, _era: &Era, _output: &str) -> Reading {
        Reading::default()
    }
}

impl Server {
    /// The same requests measure the same again only if the server is known to keep no prompt.
    fn may_repeat(&self) -> bool {
        let obeys_us = self.command_line.tool().is_some() && self.generates();
        obeys_us && self.own.bodies.iter().all(|body| !body.contains_key("cache_prompt"))
    }

    fn generates(&self) -> bool {
        self.own.wanted_route().is_none_or(Route::generates)
    }

    fn client(&self, port: u16) -> Result<Client> {
        // Every llama.cpp has this route, and it applies no chat template, which commits change.
        let mut endpoint = Endpoint::new(&format!("127.0.0.1:{port}/completion"), self.timeout)?;
        endpoint.keeps_text = true;
        endpoint.key = self.key.clone();
        endpoint.route = self.own.wanted_route().unwrap_or(Route::Llama);
        endpoint.is_llama_cpp = self.command_line.tool().is_some();
        if !self.generates() {
            return Client::new(endpoint);
        }
        endpoint.parameters.insert("seed".into(), 1.into());
        // A whole request may have a grammar or tools, and must be allowed to end.
        if !self.own.bodies.iter().any(has_prompt) {
            endpoint.parameters.insert("ignore_eos".into(), true.into());
        }
        if self.is_greedy {
            endpoint.parameters.insert("temperature".into(), 0.into());
        }
        Client::new(endpoint)
    }
}
