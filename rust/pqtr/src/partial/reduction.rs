//! From arrays to latent scores, for any number of samples and quantiles in the same two passes.

use ndarray::{ArcArrayD, Array2, ArrayViewD, Axis, Zip};

use super::cautions::mixed_units;
use super::directions::Deflation;
use super::options::Options;
use super::residual::working_residual;
use super::scores::{Scores, twin_axes};
use super::signal::{Cross, Whitener};
use super::span::Span;
use crate::error::{Error, Result};
use crate::linalg::{largest, norm, scatter, sign_of_peak};
use crate::method::Caution;
use crate::study::{Data, SHORT_VECTOR, Sample, long_axis, only_axis};
use crate::tensor::{
    Cropped, Moments, Source, SubjectSet, Subjects, Working, cells, moments_of_sets,
    project_onto_each,
};

/// A cross-moment below this fraction of the spreads of its two factors is rounding noise.
const UNCORRELATED: f64 = 1e-11;

/// The Gram matrix of this many subjects takes about as long as the passes for one direction.
const SUBJECTS_PER_DIRECTION: usize = 64;

/// So many series of noise measure each cell's spread well enough to tell its unit.
const PROBES: usize = 4;

/// One sample's reduction at one quantile.
pub(super) struct Reduction {
    /// For each axis, the directions asked for, or as many as the data hold.
    pub directions: Vec<Array2<f64>>,
    pub scores: Scores,
    /// Scores that vary by no more than this are rounding noise.
    pub noise: f64,
    pub mixed_units: Option<Caution>,
}

impl Reduction {
    /// The number of directions on each axis.
    pub(super) fn u(&self) -> Vec<usize> {
        self.directions.iter().map(Array2::ncols).collect()
    }
}

/// What to reduce: every sample at every quantile.
pub(super) struct Plan<'a> {
    pub data: &'a Data<'a>,
    pub groups: &'a [usize],
    pub samples: &'a [Sample],
    pub taus: &'a [f64],
    /// The directions wanted on each axis; without it the eigenvalue-ratio rule chooses.
    pub u: Option<&'a [usize]>,
    pub options: &'a Options,
}

/// The directions of one sample at one quantile.
struct Subspace {
    directions: Vec<Array2<f64>>,
    /// For each axis, the first that mirrors it.
    twins: Vec<usize>,
}

/// Every subspace, with the first sample's mean and the standard deviation of its typical cell.
struct Found {
    mean: ArcArrayD<f64>,
    spread: f64,
    mixed_units: Option<Caution>,
    subspaces: Vec<Subspace>,
}

impl Plan<'_> {
    /// The mean array of the first sample, which centres all scores, and the reductions, sample by
    /// sample.
    pub(super) fn reduce(&self) -> Result<(ArcArrayD<f64>, Vec<Reduction>)> {
        let shape = self.data.x.shape();
        let Some(x) = &Cropped::new(self.data.x) else { return self.reduce_all_cells() };
        let u: Option<Vec<_>> =
            self.u.map(|u| u.iter().zip(x.shape()).map(|(&u, &len)| u.min(len)).collect());
        let plan = Plan { data: &Data { x, ..*self.data }, u: u.as_deref(), ..*self };
        let (mean, mut reductions) = plan.reduce_all_cells().map_err(|error| x.blame(error))?;
        let whole = self.whole_reductions();
        for Reduction { directions, .. } in &mut reductions[..whole] {
            *directions = x.window.padded_directions(directions, shape);
        }
        Ok((x.window.padded(mean.view(), shape).into(), reductions))
    }

    /// The first reductions, which are not of folds. A fold needs only its scores, so its directions may be in
    /// any coordinates.
    fn whole_reductions(&self) -> usize {
        self.taus.len() * self.samples.iter().take_while(|own| own.left_out.is_none()).count()
    }

    fn reduce_all_cells(&self) -> Result<(ArcArrayD<f64>, Vec<Reduction>)> {
        let sets = self.working_residuals()?;
        match self.axis_to_span() {
            Some(axis) => self.reduce_in_span(sets, axis),
            None => self.with_scores(self.subspaces(sets, None)?),
        }
    }

    /// A long vector's directions take two passes each, so enough of them cost more than its span does.
    fn axis_to_span(&self) -> Option<usize> {
        let (x, shape) = (self.data.x, self.data.x.shape());
        let pays = |&axis: &usize| {
            let directions = self.u.map_or(1, |u| u[axis]);
            shape[axis] > SHORT_VECTOR.max(8 * x.count())
                && x.count() < SUBJECTS_PER_DIRECTION * (directions - 1)
                && x.remote().is_none()
                && Working::holds(x.count(), shape[axis])
        };
        long_axis(x).or(only_axis(shape).filter(pays))
    }

    /// The fibres along any `independent` axis are known to be linearly independent.
    fn subspaces(&self, sets: Vec<SubjectSet>, independent: Option<usize>) -> Result<Found> {
        let shape = self.data.x.shape();
        match only_axis(shape) {
            Some(axis) if self.u.is_none_or(|u| u[axis] == 1) || shape[axis] > SHORT_VECTOR => {
                self.vector_subspaces(sets, axis)
            }
            _ => self.tensor_subspaces(sets, independent),
        }
    }

    fn with_scores(&self, found: Found) -> Result<(ArcArrayD<f64>, Vec<Reduction>)> {
        let Found { mean, spread, mixed_units, subspaces } = found;
        let directions: Vec<_> = subspaces.iter().map(|one| one.directions.as_slice()).collect();
        let scores =
            project_onto_each(self.data.x, mean.view(), &directions, &self.options.control)?;
        let noise = UNCORRELATED * spread + 16.0 * f64::EPSILON * largest(cells(&mean));
        let reductions =
            subspaces.into_iter().zip(scores).map(|(Subspace { directions, twins }, scores)| {
                let scores = Scores::new(scores, &directions, twins);
                Reduction { scores, directions, noise, mixed_units: mixed_units.clone() }
            });
        Ok((mean, reductions.collect()))
    }

    fn working_residuals(&self) -> Result<Vec<SubjectSet<'_>>> {
        let control = &self.options.control;
        control.map(self.samples, |sample| {
            let residual = |&tau: &f64| working_residual(sample, tau, self.options);
            let weights = control.map(self.taus, residual).map_err(|error| sample.blame(error))?;
            Ok(sample.as_set(weights))
        })
    }

    /// Each sample's moments, the standard deviation of a typical cell in each, and any mixed units in the first.
    fn checked_moments(
        &self,
        sets: &mut [SubjectSet],
        with_covariances: bool,
    ) -> Result<(Vec<Moments>, Vec<f64>, Option<Caution>)> {
        // Without covariances, the cross-moment with noise of unit variance measures the spread.
        let probes = if with_covariances {
            0
        } else if self.data.x.shape().iter().all(|&len| len <= SHORT_VECTOR) {
            PROBES
        } else {
            1
        };
        for (index, set) in sets.iter_mut().enumerate() {
            let count = set.weights[0].len();
            let noise = |k: usize| {
                (0..count).map(|i| (scatter(k * count + i) - 0.5) * 12_f64.sqrt()).collect()
            };
            set.weights.extend((0..if index == 0 { probes } else { probes.min(1) }).map(noise));
        }
        let (x, control) = (self.data.x, &self.options.control);
        let mut moments = moments_of_sets(x, self.groups, sets, with_covariances, control)?;
        let squares =
            moments[0].cross[self.taus.len()..].iter().map(|probe| probe.flatten().pow2());
        let of_vector = squares.reduce(|sum, one| sum + one).filter(|_| probes == PROBES);
        let units = mixed_units(
            moments[0].covariances.iter().map(|own| own.diag().to_owned()).chain(of_vector),
        );
        let mut spreads = Vec::new();
        for ((sample, set), moments) in self.samples.iter().zip(sets).zip(&mut moments) {
            let spread = match moments.covariances.first() {
                Some(first) => (first.diag().sum() / first.nrows() as f64).max(0.0).sqrt(),
                None => {
                    let probe = moments.cross.split_off(self.taus.len()).swap_remove(0);
                    norm(cells(&probe)) * (sample.y.len() as f64 / probe.len() as f64).sqrt()
                }
            };
            check_signals(moments, set, spread).map_err(|error| sample.blame(error))?;
            spreads.push(spread);
        }
        Ok((moments, spreads, units))
    }

    /// Works in the span of a long axis's fibres, at a cost that is linear in its length.
    fn reduce_in_span(
        &self,
        sets: Vec<SubjectSet>,
        axis: usize,
    ) -> Result<(ArcArrayD<f64>, Vec<Reduction>)> {
        let (x, Options { control, ridge, .. }) = (self.data.x, self.options);
        let first = [self.samples[0].as_set(Vec::new())];
        let mean = moments_of_sets(x, self.groups, &first, false, control)?.swap_remove(0).mean;
        let span = Span::new(x, axis, mean.view(), *ridge, control)?;
        let data = &Data { x: &Subjects::from_array(span.subjects.view(), Axis(0))?, ..*self.data };
        let plan = Plan { data, ..*self };
        let mut found = plan.subspaces(sets, span.are_independent.then_some(axis))?;
        found.mixed_units = None;
        found.spread *= (data.x.shape()[axis] as f64 / x.shape()[axis] as f64).sqrt();

        let whole = self.whole_reductions();
        let coordinates: Vec<_> =
            found.subspaces[..whole].iter().map(|one| one.directions[axis].t()).collect();
        let coordinates = ndarray::concatenate(Axis(0), &coordinates).expect("one span");
        let mut expanded = span.expand(coordinates.view(), control)?;
        let columns =
            found.subspaces.iter_mut().flat_map(|one| one.directions[axis].axis_iter_mut(Axis(1)));
        for (mut direction, mut coordinates) in expanded.outer_iter_mut().zip(columns) {
            let sign = sign_of_peak(cells(&direction));
            direction *= sign;
            coordinates *= sign;
        }
        let (mut reductions, mut rest) = (plan.with_scores(found)?.1, expanded.view());
        for Reduction { directions, .. } in &mut reductions[..whole] {
            let own;
            (own, rest) = rest.split_at(Axis(0), directions[axis].ncols());
            directions[axis] = own.t().as_standard_layout().into_owned();
        }
        Ok((mean.into(), reductions))
    }

    fn tensor_subspaces(
        &self,
        mut sets: Vec<SubjectSet>,
        independent: Option<usize>,
    ) -> Result<Found> {
        let control = &self.options.control;
        let (mut moments, spreads, mixed_units) = self.checked_moments(&mut sets, true)?;
        let found = control.map(self.samples.iter().zip(&moments), |(sample, moments)| {
            self.subspaces_of(sample, moments, independent).map_err(|error| sample.blame(error))
        })?;
        let subspaces = found.into_iter().flatten().collect();
        Ok(Found {
            mean: moments.swap_remove(0).mean.into(),
            spread: spreads[0],
            mixed_units,
            subspaces,
        })
    }

    fn subspaces_of(
        &self,
        sample: &Sample,
        moments: &Moments,
        independent: Option<usize>,
    ) -> Result<Vec<Subspace>> {
        let Options { control, ridge, .. } = self.options;
        let covariances = &moments.covariances;
        let order = covariances.len();
        let to_whiten = if order > 1 { &covariances[..] } else { &[] };
        let whiteners = control.map(to_whiten.iter().enumerate(), |(axis, covariance)| {
            match independent == Some(axis) {
                true => Ok(Whitener::identity(covariance.nrows())),
                false => Whitener::new(covariance.view(), *ridge),
            }
        })?;

        control.map(&moments.cross, |cross| {
            let twins = twin_axes(cross.view(), covariances);
            let whitened = Cross::new(cross.view(), &whiteners, control)?;
            let distinct = (0..order).filter(|&axis| twins[axis] == axis);
            let found = control.map(distinct.clone(), |axis| {
                let mut signal = whitened.signal(axis)?;
                // An axis with more entries than fibres whitens the others' signal out of existence.
                if independent.is_some_and(|long| long != axis)
                    || cross.shape().iter().any(|len| len + 1 >= sample.y.len())
                        && signal.has_flat_spectrum()
                {
                    signal = Cross::new(cross.view(), &[], control)?.signal(axis)?;
                }
                let count = match self.u {
                    Some(u) => {
                        (0..order).filter(|&k| twins[k] == axis).fold(0, |most, k| most.max(u[k]))
                    }
                    None => {
                        signal.eigenvalue_ratio(sample.root_of_room(cross.shape(), 5).max(2))?
                    }
                };
                let covariance = &covariances[axis];
                Deflation::new(signal, covariance.diag().sum()).run(
                    covariance.view(),
                    count,
                    control,
                )
            })?;
            if found.iter().any(Array2::is_empty) {
                return Err(Error::NoSignal("X varies only by rounding where it follows y"));
            }
            let of =
                |&twin: &usize| found[distinct.clone().filter(|&axis| axis < twin).count()].clone();
            Ok(Subspace { directions: twins.iter().map(of).collect(), twins })
        })
    }

    /// A plain vector has no other axis to whiten, and needs its covariance only as `Σw`: the
    /// cross-moment with the scores along `w`. So its length is not limited by a square matrix.
    fn vector_subspaces(&self, mut sets: Vec<SubjectSet>, axis: usize) -> Result<Found> {
        let control = &self.options.control;
        let (mut moments, spreads, mixed_units) = self.checked_moments(&mut sets, false)?;
        let mut deflations = Vec::new();
        for (moments, spread) in moments.iter().zip(&spreads) {
            let total_variance = spread * spread * moments.mean.len() as f64;
            for cross in &moments.cross {
                deflations.push(Deflation::new(
                    Cross::new(cross.flatten().view().into_dyn(), &[], control)?.signal(0)?,
                    total_variance,
                ));
            }
        }
        let mean = moments.swap_remove(0).mean;
        for _ in 1..self.u.map_or(1, |u| u[axis]) {
            self.deflate_vectors(&mut deflations, mean.view(), axis, &mut sets)?;
        }
        let subspaces = control.map(deflations, |mut deflation| {
            if let Some(last) = deflation.propose(control)? {
                deflation.keep(last);
            }
            Ok(Subspace {
                directions: along(axis, mean.ndim(), deflation.into_matrix()),
                twins: (0..mean.ndim()).collect(),
            })
        })?;
        Ok(Found { mean: mean.into(), spread: spreads[0], mixed_units, subspaces })
    }

    /// Adds a direction to each deflation that has one left.
    fn deflate_vectors(
        &self,
        deflations: &mut [Deflation],
        mean: ArrayViewD<f64>,
        axis: usize,
        sets: &mut [SubjectSet],
    ) -> Result<()> {
        let (x, control) = (self.data.x, &self.options.control);
        let proposals = control.map(&*deflations, |deflation| deflation.propose(control))?;
        let mut directions = Array2::zeros((mean.len(), proposals.len()));
        for (mut column, proposal) in directions.columns_mut().into_iter().zip(&proposals) {
            column.iter_mut().zip(proposal.iter().flatten()).for_each(|(to, from)| *to = *from);
        }
        let directions = along(axis, mean.ndim(), directions);
        let scores = project_onto_each(x, mean, &[&directions], control)?.remove(0);
        let by_sample = scores.axis_chunks_iter(Axis(1), self.taus.len());
        for ((set, sample), scores) in sets.iter_mut().zip(self.samples).zip(by_sample) {
            let own = scores.select(Axis(0), &sample.subjects);
            set.weights = own.columns().into_iter().map(|column| column.to_vec()).collect();
        }
        let moments = moments_of_sets(x, self.groups, sets, false, control)?;
        let images = moments.iter().flat_map(|moments| &moments.cross);
        for ((deflation, proposal), image) in deflations.iter_mut().zip(proposals).zip(images) {
            if let Some(direction) = proposal {
                deflation.accept(direction, cells(image).to_vec());
            }
        }
        Ok(())
    }
}

/// The directions of every axis, where all but this one have a length of 1.
fn along(axis: usize, order: usize, directions: Array2<f64>) -> Vec<Array2<f64>> {
    let mut all = vec![Array2::ones((1, 1)); order];
    all[axis] = directions;
    all
}

/// Refuses cross-moments made of rounding noise, given the standard deviation of a typical cell.
fn check_signals(moments: &Moments, set: &SubjectSet, spread: f64) -> Result<()> {
    let last_bits = |value: f64| 4.0 * f64::EPSILON * value.abs();
    let is_flat = spread <= last_bits(largest(cells(&moments.mean)));
    let check = |(cross, residual): (&ArcArrayD<f64>, &Vec<f64>)| {
        let size = largest(cells(cross));
        let residual_spread = norm(residual) / (residual.len() as f64).sqrt();
        if is_flat && Zip::from(cross).and(&moments.mean).all(|c, mean| c.abs() <= last_bits(*mean))
        {
            Err(Error::Constant { argument: "X" })
        } else if !(1e-140..1e140).contains(&spread) {
            Err(Error::OutOfRange { argument: "X" })
        } else if size <= UNCORRELATED * spread * residual_spread {
            Err(Error::NoSignal("X has exactly the same mean above the quantile as below it"))
        } else {
            Ok(())
        }
    };
    moments.cross.iter().zip(&set.weights).try_for_each(check)
}
