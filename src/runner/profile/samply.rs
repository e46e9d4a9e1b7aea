//! Reads the profile that samply 0.13 saves, with the file of symbols beside it.

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Deserialize;

use super::stacks::{Frame, Profile};

/// The Firefox Profiler's format, in which each table is a set of columns.
#[derive(Deserialize)]
struct Saved {
    libs: Vec<Library>,
    threads: Vec<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Library {
    debug_name: String,
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    samples: Samples,
    stack_table: StackTable,
    frame_table: FrameTable,
    func_table: FunctionTable,
    resource_table: ResourceTable,
}

#[derive(Deserialize)]
struct Samples {
    stack: Vec<Option<usize>>,
    /// Threads that sleep are sampled too, so only this tells what a sample is worth.
    #[serde(rename = "threadCPUDelta")]
    cpu_us: Vec<Option<f64>>,
}

#[derive(Deserialize)]
struct StackTable {
    prefix: Vec<Option<usize>>,
    frame: Vec<usize>,
}

#[derive(Deserialize)]
struct FrameTable {
    address: Vec<i64>,
    func: Vec<usize>,
}

#[derive(Deserialize)]
struct FunctionTable {
    /// -1 stands for none.
    resource: Vec<i64>,
}

#[derive(Deserialize)]
struct ResourceTable {
    lib: Vec<usize>,
}

#[derive(Deserialize)]
struct SymbolFile {
    string_table: Vec<String>,
    data: Vec<LibrarySymbols>,
}

#[derive(Deserialize)]
struct LibrarySymbols {
    debug_name: String,
    symbol_table: Vec<Symbol>,
    /// Each sampled address, with its place in `symbol_table`.
    known_addresses: Vec<(i64, usize)>,
}

#[derive(Deserialize)]
struct Symbol {
    symbol: usize,
}

/// Symbols by the name of their library and an address.
type Names<'a> = HashMap<(&'a str, i64), &'a str>;

pub fn read(saved: &[u8], symbols: &[u8], sample_ms: f64) -> Result<Profile> {
    let saved: Saved = serde_json::from_slice(saved).context("its profile is not in the format of samply 0.13")?;
    let symbols: SymbolFile =
        serde_json::from_slice(symbols).context("its symbols are not in the format of samply 0.13")?;
    let mut names = Names::default();
    for library in &symbols.data {
        for (address, index) in &library.known_addresses {
            let name = library.symbol_table.get(*index).and_then(|entry| symbols.string_table.get(entry.symbol));
            // Code without a symbol is named after its address, which differs from build to build.
            if let Some(name) = name.filter(|name| !name.starts_with("fun_")) {
                names.insert((&library.debug_name, *address), name);
            }
        }
    }
    let mut profile = Profile { sample_ms, ..Profile::default() };
    for thread in &saved.threads {
        for (stack, cpu_us) in thread.samples.stack.iter().zip(&thread.samples.cpu_us) {
            if let (Some(stack), Some(cpu_us)) = (stack, cpu_us)
                && *cpu_us > 0.0
            {
                let frames = thread.stack(*stack, &saved.libs, &names).context("its profile has a broken stack")?;
                profile.add(frames, cpu_us / 1000.0);
            }
        }
    }
    Ok(profile)
}

impl Thread {
    fn stack(&self, innermost: usize, libraries: &[Library], names: &Names<'_>) -> Option<Vec<Frame>> {
        let mut frames = Vec::new();
        let mut next = Some(innermost);
        while let Some(index) = next {
            let frame = *self.stack_table.frame.get(index)?;
            frames.push(self.frame(frame, libraries, names).unwrap_or(Frame::new(None, "")));
            next = *self.stack_table.prefix.get(index)?;
            // A caller always stands earlier in the table.
            if next >= Some(index) {
                return None;
            }
        }
        frames.reverse();
        frames.dedup();
        Some(frames)
    }

    fn frame(&self, index: usize, libraries: &[Library], names: &Names<'_>) -> Option<Frame> {
        let resource = *self.func_table.resource.get(*self.frame_table.func.get(index)?)?;
        let library = libraries.get(*self.resource_table.lib.get(usize::try_from(resource).ok()?)?)?;
        let name = names.get(&(library.debug_name.as_str(), *self.frame_table.address.get(index)?));
        Some(Frame::new(name.copied(), &library.path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read_with(prefix: &[Option<usize>], frame: &[usize]) -> Result<Profile> {
        let thread = json!({
            "samples": { "stack": [1, 1, 0, null, 2], "threadCPUDelta": [1000, 500, 0, 7, 2000] },
            "stackTable": { "prefix": prefix, "frame": frame },
            "frameTable": { "address": [16, 32, -1], "func": [0, 1, 2] },
            "funcTable": { "resource": [0, 0, -1] },
            "resourceTable": { "lib": [0] },
        });
        let saved = json!({ "libs": [{ "debugName": "main", "path": "/b/main" }], "threads": [thread] });
        let library = json!({
            "debug_name": "main",
            "symbol_table": [{ "symbol": 1 }, { "symbol": 2 }],
            "known_addresses": [[16, 0], [32, 1]],
        });
        let symbols = json!({ "string_table": ["UNKNOWN", "main", "dot(int)"], "data": [library] });
        read(saved.to_string().as_bytes(), symbols.to_string().as_bytes(), 1.0)
    }

    #[test]
    fn samples_count_by_their_cpu_time_so_a_sleeping_thread_has_none() {
        let profile = read_with(&[None, Some(0), None], &[0, 1, 2]).unwrap();
        let called = ["main", "dot"].map(|name| Frame::new(Some(name), "/b/main")).to_vec();
        assert_eq!(profile.ms, [(vec![Frame::new(None, "")], 2.0), (called, 1.5)].into());
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn any_stack_table_is_read_whole_or_refused(
            prefix in prop::collection::vec(prop::option::of(0..4_usize), 0..4),
            frame in prop::collection::vec(0..5_usize, 0..4),
        ) {
            if let Ok(profile) = read_with(&prefix, &frame) {
                prop_assert_eq!(profile.ms.values().sum::<f64>(), 3.5);
            }
        }
    }
}
