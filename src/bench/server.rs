//! A server under load: started on a free loopback port, warmed up, loaded, and stopped.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::{Measured, add_note};
use crate::load::{Client, Endpoint, Length, Prompts, Replies, Reply, Route, Schedule};
use crate::process::{Finished, Job};
use crate::record::metric::{ERROR_RATE, OF_LOAD, PROMPT_MS, TOKEN_MS, TOKENS_PER_S};
use crate::record::{Sample, Status};
use crate::stats::quantile;

const PORT_VARIABLE: &str = "LLAMATRACK_PORT";
const READY_POLL: Duration = Duration::from_millis(20);
/// A synthetic model has a token for each byte.
const MOST_TOKENS_PER_WORD: u64 = 8;
const LEAST_CONTEXT: u64 = 1024;

/// The requests of one run.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub requests: u32,
    pub streams: u32,
    pub prompt_words: u32,
    pub tokens: u32,
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, streams, prompt_words, tokens } = self;
        write!(f, "{requests} requests, {streams} at once, {prompt_words} words in, {tokens} tokens out")
    }
}

/// The replies to the warm-up, and to the requests that count.
pub struct Served([Replies; 2]);

impl Traffic {
    /// What llama.cpp's server needs to serve it. Its slots share the context.
    pub fn server_arguments(self) -> Vec<String> {
        let each = (u64::from(self.prompt_words) * MOST_TOKENS_PER_WORD + u64::from(self.tokens)).max(LEAST_CONTEXT);
        let slots = ["-np".to_owned(), self.streams.to_string()].into_iter().filter(|_| self.streams > 1);
        ["-c".to_owned(), (each * u64::from(self.streams)).to_string()].into_iter().chain(slots).collect()
    }

    /// Runs `job` until it has been loaded. `watch` is given its pid now and then.
    pub fn serve(
        self,
        job: &mut Job,
        is_ours: bool,
        is_greedy: bool,
        mut watch: impl FnMut(u32),
    ) -> Result<(Finished, Option<Served>)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("there is no free port on 127.0.0.1")?;
        let port = listener.local_addr()?.port().to_string();
        drop(listener);
        job.set(PORT_VARIABLE, &port);
        job.command.extend(["--host", "127.0.0.1", "--port", &port].into_iter().filter(|_| is_ours).map(Into::into));
        // Every llama.cpp has its own route, and that applies no chat template, which commits change.
        let mut endpoint = Endpoint::new(&format!("127.0.0.1:{port}/completion"), job.timeout)?;
        endpoint.keeps_text = is_greedy;
        endpoint.parameters.extend([("seed".into(), 1.into()), ("ignore_eos".into(), true.into())]);
        endpoint.parameters.extend(is_greedy.then(|| ("temperature".into(), 0.into())));
        let (client, has_ended) = (Client::new(endpoint)?, AtomicBool::new(false));
        std::thread::scope(|scope| {
            let load = scope.spawn(|| self.load(client, || !has_ended.load(Ordering::Relaxed)));
            let finished = job.run_watched(|pid| {
                watch(pid);
                !load.is_finished()
            });
            has_ended.store(true, Ordering::Relaxed);
            Ok((finished?, load.join().map_err(|_| anyhow!("the load's thread panicked"))??))
        })
    }

    /// `None` if the server never became ready.
    fn load(self, mut client: Client, is_alive: impl Fn() -> bool) -> Result<Option<Served>> {
        while !client.is_ready() {
            if !is_alive() {
                return Ok(None);
            }
            std::thread::sleep(READY_POLL);
        }
        let (prompts, streams) =
            (Prompts::new(Length::exactly(self.prompt_words), Length::exactly(self.tokens)), self.streams as usize);
        let send = |client: &Client, schedule: Schedule| schedule.run(client, &prompts, |_| is_alive());
        let mut warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        if warm_up.failures().any(|failure| failure.code == 404) {
            client.endpoint.route = Route::Chat;
            client.introduce("");
            warm_up = send(&client, Schedule::warm_up(streams, streams))?;
        }
        Ok(Some(Served([warm_up, send(&client, Schedule::closed(self.requests as usize, streams))?])))
    }
}

impl Served {
    /// Puts the figures into an `ok` run, or fails it if no request succeeded.
    pub fn record(&self, measured: &mut Measured) {
        let ([warm_up, replies], sample) = (&self.0, &mut measured.sample);
        if let Some((message, _)) = replies.commonest_failures(1).first() {
            add_note(
                sample,
                &format!("{} of {} requests failed: {message}", replies.failures().count(), replies.0.len()),
            );
        }
        if replies.good().next().is_none() {
            *sample = Sample::new(Status::RunFailed, &sample.note);
            return;
        }
        replies.note_on_silence().into_iter().for_each(|note| add_note(sample, &note));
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
        sample.metrics.extend(figures.filter_map(|(name, figure)| Some((name.to_owned(), figure?))));
        measured.tokens = Some(warm_up.output_tokens() + replies.output_tokens());
    }

    /// Each request's text, in the order of the prompts.
    pub fn text(&self) -> String {
        let mut replies = Vec::from_iter(&self.0[1].0);
        replies.sort_by_key(|reply| reply.sample);
        replies.iter().map(|reply| reply.pieces.concat() + "\n").collect()
    }
}
