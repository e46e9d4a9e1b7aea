//! Where the steps of a range lie, over all sizes of noise and of offsets.

use super::model::{Evidence, Stretch};

/// A fit or a stretch with a smaller chance is left out.
const NEGLIGIBLE: f64 = 1e-7;

/// What is believed of the gap between two neighbouring builds.
#[derive(Clone, Copy, Debug)]
pub struct GapBelief {
    /// The chance that it holds a step.
    pub chance: f64,
    /// The size of that step, if it does.
    pub size: f64,
    pub variance: f64,
    /// The variance of the offsets, if it does not.
    pub offsets_otherwise: f64,
}

/// The posterior of the model.
pub struct Belief {
    pub gaps: Vec<GapBelief>,
    /// For each build, the variance of its level that comes from not knowing to which stretch it belongs.
    pub doubts: Vec<f64>,
    /// The variance of one reading about its level, with its build's offset.
    pub scatter: f64,
    /// The odds of an even slope against all of the above.
    pub slope_odds: f64,
}

impl Belief {
    /// `None` if the model cannot account for the evidence at all.
    pub fn new(evidence: &Evidence) -> Option<Self> {
        let count = evidence.builds.len();
        let fits = evidence.fits();
        let best = fits.iter().map(|fit| fit.score).reduce(f64::max)?;
        let total: f64 = fits.iter().map(|fit| (fit.score - best).exp()).sum();

        let mut stretches = vec![Stretch::default(); count * count];
        // For each build, the offsets' variance times the chance that a stretch ends with it.
        let mut offsets_with_step = vec![0.0; count];
        let mut log_scatter = 0.0;
        for fit in &fits {
            let chance = (fit.score - best).exp() / total;
            if chance < NEGLIGIBLE {
                continue;
            }
            log_scatter += chance * (fit.noise_variance + fit.offset_variance).ln();
            for (place, stretch) in fit.stretches.iter().enumerate().filter(|(_, stretch)| stretch.weight > NEGLIGIBLE)
            {
                let weight = chance * stretch.weight;
                stretches[place] = stretches[place].or(Stretch { weight, ..*stretch });
                offsets_with_step[place % count] += weight * fit.offset_variance;
            }
        }

        let [mut ending, mut starting, mut holding] = [(); 3].map(|()| vec![Stretch::default(); count]);
        for (place, stretch) in stretches.iter().enumerate().filter(|(_, stretch)| stretch.weight > 0.0) {
            let (first, last) = (place / count, place % count);
            starting[first] = starting[first].or(*stretch);
            ending[last] = ending[last].or(*stretch);
            for level in &mut holding[first..=last] {
                *level = level.or(Stretch { variance: 0.0, ..*stretch });
            }
        }
        let gap = |place: usize| {
            let (before, after) = (ending[place], starting[place + 1]);
            let chance = before.weight.min(after.weight).min(1.0);
            let offsets_without_step = (offsets_with_step[count - 1] - offsets_with_step[place]).max(0.0);
            GapBelief {
                chance,
                size: after.level - before.level,
                variance: (before.variance + after.variance).max(f64::MIN_POSITIVE),
                offsets_otherwise: offsets_without_step / (1.0 - chance).max(NEGLIGIBLE),
            }
        };
        let doubts = holding.iter().map(|level| level.variance).collect();
        let slope_odds = fits.iter().map(|fit| (fit.slope_score - best).exp()).sum::<f64>() / total;
        Some(Self { gaps: (0..count - 1).map(gap).collect(), doubts, scatter: log_scatter.exp(), slope_odds })
    }
}
