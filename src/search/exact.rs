//! The bisection of something that a commit either does or does not do, such as printing a certain text.

use super::candidates::Candidates;
use super::input::BisectInput;
use super::machine::{Halt, Mailbox, Search};
use super::pair::Span;
use super::result::{OpenRange, OpenReason, SearchResult};

/// Finds where commits stop behaving like the good end. It asks only for builds, and takes each
/// [`Answer::Built`](super::machine::Answer::Built) for the commit's behaviour: equal numbers behave alike.
pub fn bisect_exact(input: BisectInput) -> Search<SearchResult> {
    Search::new(|mailbox| async move {
        let range = input.whole_range();
        let mut result = SearchResult::default();
        if let Err(halt) = narrow(&mailbox, &mut Candidates::new(&input), range, &mut result).await {
            result.open.push(OpenRange::unchecked(range, halt));
        }
        result
    })
}

/// It fails only if an end cannot be judged.
async fn narrow(
    mailbox: &Mailbox,
    candidates: &mut Candidates,
    range: Span,
    result: &mut SearchResult,
) -> Result<(), Halt> {
    mailbox.show("checking the ends", range, None);
    candidates.build(mailbox, range.good).await?;
    candidates.build(mailbox, range.bad).await?;
    while let [good, next, ..] = candidates.nodes(range) {
        let gap = Span { good: good.last, bad: next.first };
        mailbox.show("narrowing", gap, None);
        let Some(commit) = candidates.next_to_build(gap) else {
            result.culprits.push(candidates.culprit(gap));
            return Ok(());
        };
        if candidates.build(mailbox, commit).await == Err(Halt::Stopped) {
            if candidates.has_many_broken(gap) {
                result.culprits.push(candidates.culprit(gap));
            } else {
                result.open.push(OpenRange { range: gap, reason: OpenReason::Stopped });
            }
            return Ok(());
        }
    }
    result.identical = true;
    Ok(())
}
