//! Which steps of a history the later steps back have undone. It only counts, and measures nothing.

/// One step of a history, in which the oldest comes first.
#[derive(Clone, Copy, Debug)]
pub struct Stair {
    /// The logarithm of its change as a cost. It is 0 where that is unknown, as for a failure.
    pub size: f64,
    /// Whether it was found in looking for what undoes the others.
    pub is_back: bool,
    /// The index of the stair that reverts its commit.
    pub reverted_by: Option<usize>,
}

/// For each stair, the step back that has undone it together with the rest of its group.
/// A group is undone once less than `least` of it is left.
pub fn undone_by(stairs: &[Stair], least: f64) -> Vec<Option<usize>> {
    let mut undone = vec![None; stairs.len()];
    for back in (0..stairs.len()).filter(|index| stairs[*index].is_back) {
        let standing = Vec::from_iter((0..back).filter(|index| undone[*index].is_none()));
        let misfit_if_undone = |mut group: Vec<usize>| {
            group.push(back);
            let left = left_of(stairs, &group);
            let misfit = left[0].abs().min(left[1].abs());
            left.iter().any(|left| *left < least).then_some((misfit, group))
        };
        let fitting = groups(stairs, &standing, back).into_iter().filter_map(misfit_if_undone);
        if let Some((_, group)) = fitting.min_by(|a, b| a.0.total_cmp(&b.0)) {
            group.into_iter().for_each(|index| undone[index] = Some(back));
        }
    }
    undone
}

/// What `back` may undo: the steps that it reverts or else any one step, or all that has come since a step.
fn groups(stairs: &[Stair], standing: &[usize], back: usize) -> Vec<Vec<usize>> {
    let reverted = Vec::from_iter(standing.iter().copied().filter(|index| stairs[*index].reverted_by == Some(back)));
    let measured = Vec::from_iter(standing.iter().copied().filter(|index| stairs[*index].size != 0.0));
    let mut groups = Vec::new();
    for (place, &first) in measured.iter().enumerate() {
        if stairs[first].is_back || stairs[first].size * stairs[back].size >= 0.0 {
            continue;
        }
        groups.extend([vec![first], measured[place..].to_vec()]);
    }
    if !reverted.is_empty() {
        groups.retain(|group| reverted.iter().all(|index| group.contains(index)));
        groups.push(reverted);
    }
    groups
}

/// The logarithm of what `group` leaves, in the way that its first stair goes, if costs multiply and if they add.
/// If they add, a mend is a smaller share of a level that other steps have raised meanwhile.
fn left_of(stairs: &[Stair], group: &[usize]) -> [f64; 2] {
    let first = group[0];
    let level_before = |index: usize| stairs[first..index].iter().map(|stair| stair.size).sum::<f64>().exp();
    let multiplied: f64 = group.iter().map(|index| stairs[*index].size).sum();
    let added: f64 = group.iter().map(|index| level_before(*index) * stairs[*index].size.exp_m1()).sum();
    [multiplied, added.max(-1.0).ln_1p()].map(|left| left * stairs[first].size.signum())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rises among `levels` that still stand. Each pair of `reverts` is a stair and the one that reverts it.
    fn standing(levels: &[f64], reverts: &[(usize, usize)]) -> Vec<usize> {
        let stair = |(index, pair): (usize, &[f64])| Stair {
            size: (pair[1] / pair[0]).ln(),
            is_back: pair[1] < pair[0],
            reverted_by: reverts.iter().find(|(reverted, _)| *reverted == index).map(|(_, by)| *by),
        };
        let stairs = Vec::from_iter(levels.windows(2).enumerate().map(stair));
        let undone = undone_by(&stairs, 0.05);
        (0..stairs.len()).filter(|index| !stairs[*index].is_back && undone[*index].is_none()).collect()
    }

    #[test]
    fn a_step_back_undoes_the_steps_that_fit_it_best() {
        assert_eq!(standing(&[100.0, 200.0, 240.0, 140.0], &[]), [1]);
        assert_eq!(standing(&[100.0, 200.0, 240.0, 132.0], &[]), [1]);
        assert_eq!(standing(&[100.0, 120.0, 220.0, 120.0], &[]), [0]);
        assert_eq!(standing(&[100.0, 130.0, 160.0, 100.0, 140.0], &[]), [3]);
        assert_eq!(standing(&[100.0, 200.0, 150.0, 100.0, 120.0], &[]), [3]);
        assert_eq!(standing(&[100.0, 200.0, 110.0, 140.0], &[]), [0, 2]);
    }

    #[test]
    fn a_revert_undoes_what_it_reverts_and_no_other_step_of_that_size() {
        assert_eq!(standing(&[100.0, 130.0, 160.0, 130.0], &[(0, 2)]), [1]);
        assert_eq!(standing(&[100.0, 130.0, 160.0, 130.0], &[(1, 2)]), [0]);
        assert_eq!(standing(&[100.0, 130.0, 160.0, 200.0, 140.0], &[(0, 3), (1, 3)]), [2]);
        assert_eq!(standing(&[100.0, 200.0, 220.0, 200.0], &[(0, 2)]), [0, 1]);
    }

    #[test]
    fn of_costs_that_come_and_are_reverted_exactly_those_that_stay_stand() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut levels, mut reverts, mut present) = (vec![100.0], Vec::new(), Vec::new());
            for index in 0..8 {
                let level = levels[index];
                if present.is_empty() || random.bool() {
                    let cost = f64::from(random.u8(30..100));
                    present.push((index, cost));
                    levels.push(level + cost);
                } else {
                    let (reverted, cost) = present.remove(random.usize(..present.len()));
                    reverts.push((reverted, index));
                    levels.push(level - cost);
                }
            }
            let staying = Vec::from_iter(present.iter().map(|(index, _)| *index));
            assert_eq!(standing(&levels, &reverts), staying, "{levels:?} {reverts:?}");
        }
    }
}
