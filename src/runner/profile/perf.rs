//! Reads the samples that `perf script` prints.

use foldhash::HashMap;

use super::stacks::{Frame, Profile};

/// The arguments with which it prints what `read` expects. Inlined frames would need debug information on both sides.
pub const SCRIPT_ARGUMENTS: [&str; 5] = ["script", "-F", "tid,ip,sym,dso", "--no-inline", "--show-lost-events"];
const UNKNOWN: &str = "[unknown]";

/// A sample is a line with its thread, and then a line for each frame, innermost first, that starts with a tab.
pub fn read(text: &str, sample_ms: f64) -> Profile {
    let mut samples: Vec<Vec<&str>> = Vec::new();
    let mut lost = 0.0;
    for line in text.lines().filter(|line| !line.is_empty()) {
        if let Some(frame) = line.strip_prefix('\t') {
            samples.last_mut().into_iter().for_each(|stack| stack.push(frame.trim()));
        } else if let Some((_, count)) = line.split_once("PERF_RECORD_LOST lost ") {
            lost += f64::from(count.trim().parse::<u32>().unwrap_or_default());
        } else {
            samples.push(Vec::new());
        }
    }
    let mut known: HashMap<&str, Frame> = HashMap::default();
    let mut profile = Profile { sample_ms, ..Profile::default() };
    for lines in &samples {
        let mut stack: Vec<Frame> = Vec::new();
        for line in lines.iter().rev() {
            stack.push(known.entry(line).or_insert_with(|| frame(line)).clone());
        }
        // A stack that could not be followed to its start has a stray address there.
        stack.retain(|frame| frame.name.is_some() || !frame.file.is_empty());
        stack.dedup();
        if stack.is_empty() {
            stack.push(Frame::new(None, ""));
        }
        profile.add(stack, sample_ms);
    }
    // On a busy machine perf falls behind. What it lost is taken to be like the rest.
    profile.scale(1.0 + lost / samples.len().max(1) as f64);
    profile
}

/// `13f1 a::spin<long> (/build/main)`.
fn frame(line: &str) -> Frame {
    let (address, rest) = line.split_once(' ').unwrap_or_default();
    let file_start = rest.find(" (/").or(rest.rfind(" (")).unwrap_or(rest.len());
    let (symbol, file) = rest.split_at(file_start);
    let file = file.strip_prefix(" (").and_then(|file| file.strip_suffix(')')).unwrap_or_default();
    let is_in_kernel = address.len() == 16 && address.starts_with("ffff") && address != "ffffffffffffffff";
    if is_in_kernel {
        return Frame::kernel();
    }
    Frame::new((symbol != UNKNOWN && !symbol.is_empty()).then_some(symbol), if file == UNKNOWN { "" } else { file })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn kernel_frames_become_one_and_lost_samples_are_made_up_for() {
        let text = "  7 \n\tffffffff816e073a clear_page ([kernel.kallsyms])\n\tffffffff81000cb2 page_fault ([kernel.kallsyms])\n\
                    \t  16e0ba fill<void (*)(int)> (/a (copy)/main)\n\tffffffffffffffff [unknown] ([unknown])\n\n\
                    \x20 7 PERF_RECORD_LOST lost 2\n  7 \n\t  3981 [unknown] (/lib/libgomp.so.1.0.0)\n\n";
        let profile = read(text, 1.5);
        let stacks = Vec::from_iter(profile.ms.iter().map(|(stack, ms)| (stack.clone(), *ms)));
        let unnamed = Frame::new(None, "/lib/libgomp.so.1.0.0");
        assert_eq!(unnamed.library(), "libgomp.so");
        assert_eq!(
            stacks,
            [(vec![unnamed], 3.0), (vec![Frame::new(Some("fill"), "/a (copy)/main"), Frame::kernel()], 3.0)]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn any_text_gives_stacks_with_a_frame_and_a_time(text in "(\t|\n| |\\(|\\)|/|é|f{8}|\\[unknown]|PERF_RECORD_LOST lost |9){0,40}") {
            prop_assert!(read(&text, 1.0).ms.iter().all(|(stack, ms)| !stack.is_empty() && ms.is_finite() && *ms > 0.0));
        }
    }
}
