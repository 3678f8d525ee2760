//! Holds each figure against its target.

#[derive(Default)]
pub(crate) struct Report {
    checked: usize,
    missed: Vec<String>,
}

impl Report {
    pub(crate) fn at_most(&mut self, name: &str, value: f64, target: f64, unit: &str) {
        self.record(name, value <= target, &format!("{value:.3}{unit} (at most {target}{unit})"));
    }

    pub(crate) fn at_least(&mut self, name: &str, value: f64, target: f64, unit: &str) {
        self.record(name, value >= target, &format!("{value:.3}{unit} (at least {target}{unit})"));
    }

    fn record(&mut self, name: &str, is_met: bool, figure: &str) {
        println!("{} {name}: {figure}", if is_met { "met   " } else { "MISSED" });
        self.checked += 1;
        if !is_met {
            self.missed.push(name.into());
        }
    }

    pub(crate) fn verdict(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.checked > 0, "no group has that name");
        anyhow::ensure!(self.missed.is_empty(), "missed: {}", self.missed.join("; "));
        Ok(())
    }
}

pub(crate) fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
