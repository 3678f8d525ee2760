//! Holds each figure against its goal and its limit.

/// The *goal* is what the crate aims at. The *limit* lies just past today's result and its noise, and
/// alone decides whether the benchmark fails.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub(crate) goal: f64,
    pub(crate) limit: f64,
}

impl Bound {
    /// For a figure whose goal is close enough to be its limit.
    pub(crate) const fn at(goal: f64) -> Self {
        Self { goal, limit: goal }
    }
}

#[derive(Default)]
pub(crate) struct Report {
    checked: usize,
    failed: Vec<String>,
}

impl Report {
    pub(crate) fn at_most(&mut self, name: &str, value: f64, bound: Bound, unit: &str) {
        self.record(name, value, bound, unit, |mark| value <= mark);
    }

    pub(crate) fn at_least(&mut self, name: &str, value: f64, bound: Bound, unit: &str) {
        self.record(name, value, bound, unit, |mark| value >= mark);
    }

    fn record(
        &mut self,
        name: &str,
        value: f64,
        bound: Bound,
        unit: &str,
        reaches: impl Fn(f64) -> bool,
    ) {
        let Bound { goal, limit } = bound;
        let verdict = match (reaches(limit), reaches(goal)) {
            (false, _) => "FAILED",
            (true, false) => "missed",
            (true, true) => "met   ",
        };
        println!("{verdict} {name}: {value:.3}{unit} (goal {goal}{unit}, limit {limit}{unit})");
        self.checked += 1;
        if !reaches(limit) {
            self.failed.push(name.into());
        }
    }

    pub(crate) fn verdict(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.checked > 0, "no group has that name");
        anyhow::ensure!(self.failed.is_empty(), "past the limit: {}", self.failed.join("; "));
        Ok(())
    }
}

pub(crate) fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
