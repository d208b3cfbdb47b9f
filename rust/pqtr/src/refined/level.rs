//! How far one level departs from the shared map: an adaptive lasso (Zou) on held-out indices.

use ndarray::{Array1, Array2, Axis, concatenate, s};

use crate::ensemble::{Adjustment, Index, Learner, Location, Loss, sides, sizes};
use crate::error::Result;
use crate::quantile::{QuantileFit, Solver, quantile_regression, sparsity};
use crate::special::normal_quantile;

/// A departure shrinks to nothing as its squared z-score falls to this. Stretching the shared map cannot
/// spoil it, so that costs less.
const STRETCH_COST: f64 = 1.5;
const COST: f64 = 3.0;
/// A map that is over this many times as long as the shared one costs more, up to the most.
const FREE_LENGTH: f64 = 2.0;
const MOST_COST: f64 = 12.0;

/// What all levels share.
pub(super) struct Shared {
    pub location: Location,
    /// Follows the size of the residuals. The median does not need it.
    spread: Option<Index>,
    residuals: Array1<f64>,
}

/// The quantile at one level: an index, and the design times `covariates`.
pub(super) struct Level {
    pub index: Index,
    pub covariates: Array1<f64>,
    pub converged: bool,
}

impl Level {
    pub(super) fn times(self, unit: f64) -> Self {
        Self { index: self.index.times(unit), covariates: self.covariates * unit, ..self }
    }
}

impl Shared {
    pub(super) fn new(learner: &Learner, y: &Array1<f64>, taus: &[f64]) -> Result<Self> {
        let location = learner.locate(y, Loss::Robust)?;
        let left = y - &location.index.held_out * location.credit;
        let residuals = learner.adjustment.less(left.view(), &location.covariates);
        let spread = taus
            .iter()
            .any(|&tau| tau != 0.5)
            .then(|| learner.follow(&sizes(learner.adjustment, &residuals)))
            .transpose()?;
        Ok(Self { location, spread, residuals })
    }

    /// A level may stretch the shared index. The further it is from the median, the more freely it may also
    /// add the spread's index, and one for the side of this quantile that a subject falls on. Held-out indices
    /// set its height, so that it is calibrated for new subjects.
    pub(super) fn level(&self, learner: &Learner, y: &Array1<f64>, tau: f64) -> Result<Level> {
        let (adjustment, Location { index, credit, covariates, .. }) =
            (learner.adjustment, &self.location);
        let mut terms = vec![Term { index: index.clone(), cost: STRETCH_COST / credit, sign: 0.0 }];
        if let Some(spread) = self.spread.as_ref().filter(|_| tau != 0.5) {
            let left = adjustment.about_quantile(y.view(), tau)?;
            let sides = learner.follow(&sides(adjustment, &left))?;
            let place = normal_quantile(tau);
            for (index, sign) in [(spread.clone(), place), (sides, 1.0)] {
                let (index, cost) = self.beyond_shared(adjustment, index);
                terms.push(Term { index, cost: cost / place.abs().min(1.0), sign });
            }
        }
        let fit = departures(adjustment, &self.residuals, &terms, tau)?;
        let (own, added) = fit.coef.view().split_at(Axis(0), covariates.len());
        let mut sum = index.times(*credit);
        terms.iter().zip(added).for_each(|(term, &weight)| sum.add(weight, &term.index));
        Ok(Level { index: sum, covariates: covariates + &own, converged: fit.converged })
    }

    /// What `index` adds to the shared one, and its cost.
    fn beyond_shared(&self, adjustment: &Adjustment, mut index: Index) -> (Index, f64) {
        let Location { index: shared, credit, .. } = &self.location;
        if *credit == 0.0 {
            return (index, COST);
        }
        let unit = adjustment.root_mean_square(shared.held_out.view());
        let overlap = adjustment.mean((&index.held_out * &(&shared.held_out / unit)).view()) / unit;
        index.add(-overlap * credit, shared);
        let excess = credit * index.length(adjustment) / shared.length(adjustment) / FREE_LENGTH;
        (index, (COST * excess.max(1.0).powi(2)).min(MOST_COST))
    }
}

struct Term {
    index: Index,
    cost: f64,
    /// A coefficient against this sign would be chance, so it is left out.
    sign: f64,
}

/// The coefficients of the design, and then of the terms.
fn departures(
    adjustment: &Adjustment,
    residuals: &Array1<f64>,
    terms: &[Term],
    tau: f64,
) -> Result<QuantileFit> {
    let first = adjustment.design.ncols();
    let mut design = adjustment.design.clone();
    for term in terms {
        let column = &term.index.held_out * f64::from(term.cost.is_finite());
        design.push_column(column.view()).expect("a value for each subject");
    }
    let regress = |design: &Array2<f64>, y: &Array1<f64>, masses: &Array1<f64>| {
        quantile_regression(
            design.view(),
            y.view(),
            tau,
            Some(masses.view()),
            Solver::default(),
            adjustment.control,
        )
    };
    let free = loop {
        let fit = regress(&design, residuals, &adjustment.masses)?;
        let is_wrong = |&k: &usize| fit.coef[first + k] * terms[k].sign < 0.0;
        match (0..terms.len()).find(is_wrong) {
            Some(k) => design.column_mut(first + k).fill(0.0),
            None => break fit,
        }
    };

    // The loss over this is half of a chi-square (Koenker and Machado).
    let everyone = adjustment.everyone();
    let own = free.residuals.select(Axis(0), &everyone.subjects).to_vec();
    let dispersion = tau * (1.0 - tau) * sparsity(own, everyone.masses.as_deref(), tau);
    let costs = (1..first).map(|_| COST).chain(terms.iter().map(|term| term.cost));
    // Two rows of opposite sign add the size of a coefficient to the check loss.
    let mut rows = Array2::zeros((design.ncols() - 1, design.ncols()));
    for (j, cost) in (1..).zip(costs) {
        let penalty = cost * dispersion / free.coef[j].abs();
        // No slope of the loss can outweigh a penalty beyond this.
        match penalty < adjustment.masses.dot(&design.column(j).abs()) {
            true => rows[[j - 1, j]] = penalty,
            false => design.column_mut(j).fill(0.0),
        }
    }
    let added = 2 * rows.nrows();
    let mut fit = regress(
        &concatenate![Axis(0), design, rows, -&rows],
        &concatenate![Axis(0), residuals.view(), Array1::zeros(added)],
        &concatenate![Axis(0), adjustment.masses, Array1::ones(added)],
    )?;
    // What the lasso sets to zero, the solver gives as rounding.
    let noise = adjustment.noise(residuals.view());
    for (coefficient, column) in
        fit.coef.slice_mut(s![1..]).iter_mut().zip(design.columns().into_iter().skip(1))
    {
        if coefficient.abs() * adjustment.root_mean_square(column) < 1e-11 * noise {
            *coefficient = 0.0;
        }
    }
    Ok(fit)
}
