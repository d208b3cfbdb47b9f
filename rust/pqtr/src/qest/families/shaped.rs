//! The fit of a family with a location and a shape: normal, or for the logarithm gamma, Weibull or normal.

use ndarray::{Array1, array};

use super::family::Family;
use super::hazard::{Hazard, Profile};
use super::location::LocationModel;
use super::scale::{Kind, ScaleModel, Standard};
use super::start::MedianFit;
use crate::covariance::Batch;
use crate::error::Result;
use crate::optimise::{Evaluation, maximise_likelihood};
use crate::qest::equations::assembly::{Assembly, RowTerms, joined};
use crate::qest::equations::balanced::{End, Taper, nodes, within_step};
use crate::qest::estimate::Estimate;
use crate::qest::response::Rows;
use crate::qest::settings::Settings;
use crate::qest::solving::{Kernel, Model, Solver};
use crate::qest::taming::tamed;
use crate::special::find_level;

pub(super) fn fit(
    family: Family,
    assembly: &Assembly,
    solver: &Solver,
    given: Option<Array1<f64>>,
) -> Result<Estimate<()>> {
    let Solver { rows: recorded, settings, .. } = *solver;
    let logs = (family != Family::Normal).then(|| recorded.transformed(|time| time.max(0.0).ln()));
    let rows = logs.as_ref().unwrap_or(recorded);
    let median = MedianFit::new(assembly, rows)?;
    let spread = if family == Family::Normal { median.width } else { median.width.max(1.0) };
    let mut model = Shaped {
        family,
        assembly,
        settings,
        recorded,
        rows,
        normal: (family == Family::Normal).then(|| LocationModel::normal(&settings.weight)),
        scales: assembly.scales(|channel| [1.0, spread][channel]),
    };
    let pilot = model.pilot(&median)?;
    if family == Family::Normal {
        model.scales = assembly.scales(|channel| [1.0, pilot[0].exp()][channel]);
    }
    let given = given.map(|given| solver.coordinates.completed(&given, &pilot));
    let estimate = solver.fit(&model, pilot, given)?;
    if estimate.converged || !median.is_exact || !rows.is_complete() || settings.maxit.is_some() {
        return Ok(estimate);
    }
    // The loss is least with no spread at all, on the plane that most rows lie on.
    let coef = solver
        .coordinates
        .vector(solver.coordinates.forward.dot(&model.matching(&median, 1e-3 * median.width)));
    let cov = estimate.cov * f64::NAN;
    Ok(Estimate {
        coef,
        cov,
        exact: true,
        converged: true,
        failure: None,
        identified: false,
        ..estimate
    })
}

struct Shaped<'a> {
    family: Family,
    assembly: &'a Assembly<'a>,
    settings: &'a Settings<'a>,
    recorded: &'a Rows,
    /// On the scale of the location.
    rows: &'a Rows,
    normal: Option<LocationModel>,
    scales: Vec<f64>,
}

/// The published equations at one shape.
enum Published<'a> {
    Normal(&'a LocationModel, f64),
    Scale(Box<ScaleModel>),
}

impl Shaped<'_> {
    fn standard(&self, log_shape: f64) -> Standard {
        self.family
            .standard(log_shape)
            .unwrap_or(Standard { kind: Kind::LogNormal, shape: log_shape.exp() })
    }

    /// A consistent estimate: the median fit on complete data, and otherwise the likelihood's.
    fn pilot(&self, median: &MedianFit) -> Result<Array1<f64>> {
        if self.rows.is_complete() {
            return Ok(self.matching(median, median.width));
        }
        let (tamed, width) = tamed(self.rows);
        let model = Shaped { rows: &tamed, normal: None, scales: Vec::new(), ..*self };
        let spread = if self.family == Family::Normal { width } else { width.max(1.0) };
        let scales = self.assembly.scales(|channel| [1.0, 4.0 * spread][channel]);
        // With no slopes, and with the level at which as many events are expected as were seen.
        let events = self.rows.event_values().len() as f64 / self.rows.used() as f64;
        let (log_shape, constant) =
            (log_shape_for(self.family, width), self.assembly.design.constant());
        let location = median.centre - self.standard(log_shape).quantile(0.5 * events);
        let start = joined([&array![log_shape], &(location * constant)]);
        maximise_likelihood(|theta| model.balanced(Taper::NONE, theta), &scales, start)
    }

    /// The parameters whose median is the median fit, with this distance between the 30% and 70% quantiles.
    fn matching(&self, median: &MedianFit, width: f64) -> Array1<f64> {
        let log_shape = log_shape_for(self.family, width);
        let location = -self.standard(log_shape).quantile(0.5);
        joined([
            &array![log_shape],
            &(&median.coordinates + location * self.assembly.design.constant()),
        ])
    }

    fn published(&self, log_shape: f64) -> Result<Published<'_>> {
        Ok(match &self.normal {
            Some(model) => Published::Normal(model, log_shape.exp()),
            None => Published::Scale(Box::new(ScaleModel::new(
                self.standard(log_shape),
                &self.settings.weight,
            )?)),
        })
    }

    #[inline]
    fn published_row(&self, model: &Published, i: usize, location: f64, out: RowTerms) -> f64 {
        match model {
            Published::Normal(model, sigma) => {
                model.normal_row(self.rows, i, *sigma, location, out)
            }
            Published::Scale(model) => model.row(self.rows, self.recorded.y[i], i, location, out),
        }
    }

    fn balanced(&self, taper: Taper, theta: &[f64]) -> Result<Evaluation> {
        if self.family != Family::Normal {
            self.standard(theta[0]).check()?;
        }
        let hazard = Hazard::new(self.standard(theta[0]));
        self.assembly
            .evaluate(theta, |i, at, out| Ok(self.balanced_row(&hazard, taper, i, at[1], out)))
    }

    #[inline]
    fn balanced_row(
        &self,
        model: &Hazard,
        taper: Taper,
        i: usize,
        location: f64,
        mut out: RowTerms,
    ) -> f64 {
        let (rows, at) = (self.rows, |time: f64| model.jets(time - location));
        let end = match (rows.event[i], &rows.intervals) {
            (false, _) => End::Censored(at(rows.y[i])[0]),
            (true, Some(intervals)) => End::Between(at(intervals[i][0])[0], at(intervals[i][1])[0]),
            (true, None) => {
                let [hazard, log_rate] = at(rows.y[i]);
                End::Event { hazard, log_rate }
            }
        };
        let entry = rows.entry[i].is_finite().then(|| at(rows.entry[i])[0]);
        taper.row(entry.as_ref(), &end, &mut out, 2)
    }
}

impl Model for Shaped<'_> {
    fn batches(&self, kernel: Kernel, theta: &[f64]) -> Result<Vec<Batch>> {
        let (standard, published) = (self.standard(theta[0]), &self.published(theta[0])?);
        let (hazard, rows) = (&Hazard::new(standard), self.rows);
        let profile = Profile::new(standard, |x| {
            let [cumulative, log_rate] = hazard.jets(x);
            let jump = match (kernel, published) {
                (Kernel::Balanced(taper), _) => {
                    taper.jump(cumulative.value, &cumulative.gradient, &log_rate.gradient)
                }
                (Kernel::Published, Published::Scale(model)) => model.jump(x),
                (Kernel::Published, Published::Normal(model, sigma)) => {
                    let [by_mean, by_width] = model.jump(x / sigma);
                    [sigma * by_width, by_mean]
                }
            };
            [jump[0], jump[1], -log_rate.gradient[0], -log_rate.gradient[1]]
        });
        self.assembly.batches(theta, |i, at, mut terms, out| {
            let scale = match kernel {
                Kernel::Balanced(taper) => {
                    self.balanced_row(hazard, taper, i, at[1], terms.reborrow());
                    1.0
                }
                Kernel::Published => {
                    self.published_row(published, i, at[1], terms.reborrow());
                    if self.normal.is_some() { 1.0 } else { at[1].exp() }
                }
            };
            let met = |time: f64| profile.hazard(time - at[1]);
            let hazards = [met(rows.entry[i]), met(rows.y[i])];
            let exit =
                rows.intervals.as_ref().map_or(hazards[1], |all| within_step(all[i].map(met), i));
            out.observed(terms.score, [hazards[0], exit]);
            for [hazard, events] in nodes(hazards) {
                let [by_shape, by_location, slopes @ ..] = profile.at(hazard);
                out.jump(events, &[scale * by_shape, scale * by_location], &slopes);
            }
            Ok(())
        })
    }

    fn evaluate(&self, kernel: Kernel, theta: &[f64]) -> Result<Evaluation> {
        match kernel {
            Kernel::Balanced(taper) => self.balanced(taper, theta),
            Kernel::Published => {
                let model = self.published(theta[0])?;
                self.assembly
                    .evaluate(theta, |i, at, out| Ok(self.published_row(&model, i, at[1], out)))
            }
        }
    }

    fn scales(&self, _: &Array1<f64>) -> Result<Vec<f64>> {
        Ok(self.scales.clone())
    }
}

/// The log shape at which the 30% and 70% quantiles (of the logarithm, with a scale) lie `width` apart.
fn log_shape_for(family: Family, width: f64) -> f64 {
    match family {
        Family::Weibull => (1.2166 / width).ln(),
        // The log of a gamma variable is near normal for a large shape, and exponential for a small.
        Family::Gamma => find_level(
            |log| [width - (1.1 * (-log).exp() + 0.718 * (-2.0 * log).exp()).sqrt(), 0.0],
            0.0,
            [-6.0, 18.0],
        ),
        _ => (width / 1.0488).ln(),
    }
}
