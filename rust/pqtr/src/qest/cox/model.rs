//! Proportional hazards under either weighting.

use ndarray::Array1;

use super::piecewise::{Pieces, sum_into_ratio};
use super::rows::{CoxModel, MAX_PIECES};
use crate::covariance::{Batch, BatchBuilder};
use crate::error::Result;
use crate::optimise::Evaluation;
use crate::qest::equations::assembly::{Assembly, RowTerms};
use crate::qest::equations::balanced::{End, Jet, Taper, within_step};
use crate::qest::response::Rows;
use crate::qest::solving::{Kernel, Model};

/// Gauss's two nodes on (0, 1).
const NODES: [f64; 2] = [0.2113, 0.7887];
/// A wild time was not really at risk for more hazard than this in one piece.
const MOST_MET: f64 = 4.0;

pub(super) struct Proportional<'a> {
    pub assembly: &'a Assembly<'a>,
    pub pieces: Pieces<'a>,
    pub rows: &'a Rows,
    pub published: CoxModel<'a>,
}

/// A row's index and its hazard ratio, with the pieces' hazards at a ratio of 1.
#[derive(Clone, Copy)]
struct Row<'a> {
    index: usize,
    ratio: f64,
    hazards: &'a [f64],
}

impl Proportional<'_> {
    fn hazards(&self, theta: &[f64]) -> Vec<f64> {
        theta[self.assembly.design.rank()..].iter().map(|log| log.exp()).collect()
    }

    fn row(&self, kernel: Kernel, row: Row, out: RowTerms) -> f64 {
        // A small array is much cheaper to set up, and nearly every fit has few pieces.
        match (kernel, self.pieces.count()) {
            (Kernel::Published, _) => self.published.row(row.index, row.ratio, row.hazards, out),
            (Kernel::Balanced(taper), ..=4) => self.balanced_row::<4>(taper, row, out),
            (Kernel::Balanced(taper), ..=10) => self.balanced_row::<10>(taper, row, out),
            (Kernel::Balanced(taper), _) => self.balanced_row::<MAX_PIECES>(taper, row, out),
        }
    }

    /// The hazard met in each piece up to `time`, which is also the gradient of their sum.
    fn parts<const N: usize>(&self, row: Row, time: f64) -> [f64; N] {
        std::array::from_fn(|j| {
            row.hazards
                .get(j)
                .map_or(0.0, |hazard| row.ratio * hazard * self.pieces.exposure(j, time))
        })
    }

    fn balanced_row<const N: usize>(&self, taper: Taper, row: Row, mut out: RowTerms) -> f64 {
        let (rows, i) = (self.rows, row.index);
        let at = |time: f64| {
            let gradient = self.parts::<N>(row, time);
            let mut jet = Jet { value: gradient.iter().sum(), gradient, ..Jet::ZERO };
            (0..N).for_each(|j| jet.hessian[j][j] = gradient[j]);
            jet
        };
        let end = match (rows.event[i], &rows.intervals) {
            (false, _) => End::Censored(at(rows.y[i])),
            (true, Some(intervals)) => End::Between(at(intervals[i][0]), at(intervals[i][1])),
            (true, None) => {
                let mut log_rate = Jet::ZERO;
                log_rate.gradient[self.pieces.holding(rows.y[i])] = 1.0;
                End::Event { hazard: at(rows.y[i]), log_rate }
            }
        };
        let entry = rows.entry[i].is_finite().then(|| at(rows.entry[i]));
        taper.row(entry.as_ref(), &end, &mut out, self.pieces.count());
        sum_into_ratio(out);
        0.0
    }

    /// Gives a row's hazards and its jumps, two for each piece that it is at risk in.
    fn expect<const N: usize, const ROOM: usize>(
        &self,
        kernel: Kernel,
        row: Row,
        score: &[f64],
        out: &mut BatchBuilder,
    ) {
        let (rows, i) = (self.rows, row.index);
        let (before, through) =
            (self.parts::<N>(row, rows.entry[i]), self.parts::<N>(row, rows.y[i]));
        let total = |time: f64| self.parts::<N>(row, time).iter().sum();
        let exit = rows
            .intervals
            .as_ref()
            .map_or(through.iter().sum(), |all| within_step(all[i].map(total), i));
        out.observed(score, [before.iter().sum(), exit]);
        let published = matches!(kernel, Kernel::Published)
            .then(|| self.published.jumps::<N, ROOM>(row.ratio, row.hazards));
        let mut parts = [0.0; N];
        for j in 0..self.pieces.count() {
            let met = (through[j] - before[j]).min(MOST_MET);
            for node in NODES.into_iter().filter(|_| met > 0.0) {
                parts[j] = before[j] + node * met;
                let (hazard, log_rate) =
                    (parts.iter().sum(), std::array::from_fn(|k| f64::from(k == j)));
                let jump = match (kernel, &published) {
                    (Kernel::Balanced(taper), _) => taper.jump(hazard, &parts, &log_rate),
                    (Kernel::Published, jump) => {
                        jump.as_ref().map_or([0.0; N], |jump| jump(j, hazard))
                    }
                };
                let [jump, slope] = [jump, log_rate.map(|own| -own)].map(|own| {
                    std::array::from_fn::<f64, ROOM, _>(|k| {
                        if k == 0 { own.iter().sum() } else { own[k - 1] }
                    })
                });
                out.jump(0.5 * met, &jump, &slope);
            }
            parts[j] = through[j];
        }
    }
}

impl Model for Proportional<'_> {
    fn batches(&self, kernel: Kernel, theta: &[f64]) -> Result<Vec<Batch>> {
        let hazards = &self.hazards(theta);
        self.assembly.batches(theta, |index, at, mut terms, out| {
            let row = Row { index, ratio: at[0].exp(), hazards };
            self.row(kernel, row, terms.reborrow());
            match self.pieces.count() {
                ..=4 => self.expect::<4, 5>(kernel, row, terms.score, out),
                _ => self.expect::<MAX_PIECES, { MAX_PIECES + 1 }>(kernel, row, terms.score, out),
            }
            Ok(())
        })
    }

    fn evaluate(&self, kernel: Kernel, theta: &[f64]) -> Result<Evaluation> {
        let hazards = &self.hazards(theta);
        self.assembly.evaluate(theta, |index, at, out| {
            Ok(self.row(kernel, Row { index, ratio: at[0].exp(), hazards }, out))
        })
    }

    fn scales(&self, _: &Array1<f64>) -> Result<Vec<f64>> {
        Ok(self.assembly.scales(|_| 1.0))
    }

    /// An early event has bounded influence as it is.
    fn adapt(&self, taper: Taper) -> Taper {
        Taper { low: 0.0, ..taper }
    }
}
