//! The bets that make a sequential test valid whenever it stops.

/// Two successive duels of a pair, one in each order. A coin decided which order came first.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub results: [f64; 2],
    /// The noise as it was known before the round, since a bet must be sized beforehand.
    pub noise: f64,
}

impl Round {
    /// The factor by which the round multiplies a stake on `sign` times the difference being above `level`.
    /// The bet is sized to win fastest when the difference is above it by `effect`.
    ///
    /// The other fall of the coin would have turned the noise of both duels round, whatever the machine
    /// did, and the two factors add up to 2. So at `level` itself a stake grows n-fold 1 time in n at most.
    pub fn payoff(&self, sign: f64, level: f64, effect: f64) -> f64 {
        let share = (1.2 * effect / self.noise).min(0.9);
        let gain = |result: f64| share * ((sign * result - level) / (2.0 * self.noise)).clamp(-1.0, 1.0);
        let [first, second] = self.results.map(gain);
        1.0 + (first + second) / (1.0 + first * second)
    }
}
