//! A server under load: started on a free loopback port, warmed up, loaded, and stopped.

use std::time::Duration;

use anyhow::{Context, Result};

use super::command_line::CommandLine;
use super::interface::{Driven, Kind, Program, Reading, RunFailure, Workload};
use crate::llama::Tool;
use crate::llama::era::Era;
use crate::load::{Client, Endpoint, Length, Prompts, Replies, Reply, Route, Schedule};
use crate::plan::{CellPlan, Traffic};
use crate::process::Job;
use crate::record::metric::{ERROR_RATE, OF_LOAD, OF_TIMING_LINES, OUTPUT, PROMPT_MS, TOKEN_MS, TOKENS_PER_S, TPOT_MS};
use crate::record::{Metrics, Status};
use crate::stats::quantile;

pub const KIND: Kind = Kind { names: &["server", "llama-server"], takes_run_command: true, open };
inventory::submit!(KIND);

const PORT_VARIABLE: &str = "LLAMATRACK_PORT";
const READY_POLL: Duration = Duration::from_millis(20);
/// A synthetic model has a token for each byte.
const MOST_TOKENS_PER_WORD: u64 = 8;
const LEAST_CONTEXT: u64 = 1024;

struct Server {
    command_line: CommandLine,
    traffic: Traffic,
    is_greedy: bool,
    timeout: Duration,
}

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    let command_line = match &plan.run_command {
        Some(script) => CommandLine::of_script(script, plan),
        None => server_command(plan, threads),
    };
    Box::new(Server { command_line, traffic: plan.traffic, is_greedy: plan.keeps_output(), timeout: plan.timeout })
}

/// llama.cpp's server, with room for the cell's traffic. Its slots share the context.
fn server_command(plan: &CellPlan, threads: usize) -> CommandLine {
    let traffic = &plan.traffic;
    let longest = u64::from(traffic.prompt_words) * MOST_TOKENS_PER_WORD + u64::from(traffic.tokens);
    let context = (longest.max(LEAST_CONTEXT) * u64::from(traffic.streams)).to_string();
    let slots = traffic.streams.to_string();
    let mut defaults = vec![("-c", context.as_str())];
    if traffic.streams > 1 {
        defaults.push(("-np", &slots));
    }
    CommandLine::of_tool(Tool::SERVER, plan, threads, &defaults, &[])
}

impl Workload for Server {
    fn command_line(&self) -> &CommandLine {
        &self.command_line
    }

    fn usual_metric(&self) -> &'static str {
        TPOT_MS
    }

    fn metrics(&self) -> Vec<&'static str> {
        [&OF_LOAD[..], &OF_TIMING_LINES, &[OUTPUT]].concat()
    }

    fn conditions(&self) -> Vec<String> {
        vec![self.traffic.to_string()]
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

    fn drive(&self, port: u16, is_alive: &dyn Fn() -> bool) -> Result<Driven> {
        let mut client = self.client(port)?;
        while !client.is_ready() {
            if !is_alive() {
                return Ok(None);
            }
            std::thread::sleep(READY_POLL);
        }
        let Traffic { requests, streams, prompt_words, tokens } = self.traffic;
        let streams = streams as usize;
        let prompts = Prompts::new(Length::exactly(prompt_words), Length::exactly(tokens));
        let send = |client: &Client, schedule: Schedule| schedule.run(client, &prompts, |_| is_alive());
        let mut warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        if warm_up.failures().any(|failure| failure.code == 404) {
            client.endpoint.route = Route::Chat;
            client.introduce("");
            warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        }
        let replies = send(&client, Schedule::closed(requests as usize, streams))?;
        Ok(Some(read_replies(&warm_up, &replies)))
    }

    /// A server's figures come from its replies.
    fn read(&self, _era: &Era, _output: &str) -> Reading {
        Reading::default()
    }
}

impl Server {
    fn client(&self, port: u16) -> Result<Client> {
        // Every llama.cpp has this route, and it applies no chat template, which commits change.
        let mut endpoint = Endpoint::new(&format!("127.0.0.1:{port}/completion"), self.timeout)?;
        endpoint.keeps_text = self.is_greedy;
        endpoint.parameters.extend([("seed".into(), 1.into()), ("ignore_eos".into(), true.into())]);
        if self.is_greedy {
            endpoint.parameters.insert("temperature".into(), 0.into());
        }
        Client::new(endpoint)
    }
}

fn read_replies(warm_up: &Replies, replies: &Replies) -> Result<Reading, RunFailure> {
    let mut notes = Vec::new();
    if let Some((message, _)) = replies.commonest_failures(1).first() {
        notes.push(format!("{} of {} requests failed: {message}", replies.failures().count(), replies.0.len()));
    }
    if replies.good().next().is_none() {
        return Err(RunFailure::new(Status::RunFailed, notes.join("; ")));
    }
    notes.extend(replies.note_on_silence());
    let mut in_order = Vec::from_iter(&replies.0);
    in_order.sort_by_key(|reply| reply.sample);
    Ok(Reading {
        metrics: figures(replies),
        notes,
        tokens: Some(warm_up.output_tokens() + replies.output_tokens()),
        text: Some(in_order.iter().map(|reply| reply.pieces.concat() + "\n").collect()),
        ..Reading::default()
    })
}

fn figures(replies: &Replies) -> Metrics {
    let seconds: [fn(&Reply) -> Option<f64>; 3] = [Reply::ttft_s, Reply::tpot_s, |reply| Some(reply.latency_s())];
    let quantiles = seconds.into_iter().flat_map(|figure| {
        let sorted = replies.figures(figure);
        [0.5, 0.9, 0.99].map(|share| quantile(&sorted, share).map(|seconds| 1e3 * seconds))
    });
    let others = [
        (TOKENS_PER_S, Some(replies.output_tokens() / replies.wall_s())),
        (ERROR_RATE, Some(replies.error_rate())),
        (PROMPT_MS, quantile(&replies.figures(|reply| reply.server_prompt_ms), 0.5)),
        (TOKEN_MS, quantile(&replies.figures(|reply| reply.server_token_ms), 0.5)),
    ];
    let figures = OF_LOAD.into_iter().zip(quantiles).chain(others);
    figures.filter_map(|(name, figure)| Some((name.to_owned(), figure?))).collect()
}
