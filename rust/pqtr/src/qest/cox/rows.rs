//! A row's equations under proportional hazards, in the log hazards of the pieces.
//!
//! The variable is the cumulative hazard `h = −log(1 − τ)`, in which the quantile function is linear
//! on each piece. So every integral is a moment of order 0 or 1 of the weight.

use super::piecewise::{Pieces, sum_into_ratio};
use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Entry, Key, Point, Span, Table};
use crate::qest::equations::weight::Weight;
use crate::qest::response::Rows;

/// The most pieces in a baseline hazard.
pub(super) const MAX_PIECES: usize = 32;

pub(super) struct CoxModel<'a> {
    table: Table<2>,
    pieces: Pieces<'a>,
    rows: &'a Rows,
}

/// A piece as one row sees it.
#[derive(Clone, Copy)]
struct Piece {
    /// The inverse of its hazard.
    pace: f64,
    /// The cumulative hazard at its start, and over it.
    start: f64,
    gain: f64,
    /// The table at its start.
    entry: Entry<2>,
}

/// A time on a row's own scale.
struct Time {
    piece: usize,
    hazard: f64,
    entry: Entry<2>,
}

impl<'a> CoxModel<'a> {
    pub(super) fn new(pieces: Pieces<'a>, rows: &'a Rows, weight: &Weight) -> Self {
        let span = Span { low: 0.0, centre: 0.0, high: 40.0, spread: 0.1, cells: 384 };
        let table = Table::new(span, Key::Variable, weight, |h| Point {
            tails: [-(-h).exp_m1(), (-h).exp()],
            density: (-h).exp(),
            functions: [1.0, h],
            mark: 0.0,
        });
        Self { table, pieces, rows }
    }

    /// `hazards` are those of the pieces at a hazard ratio of 1. Returns the loss.
    pub(super) fn row(&self, i: usize, ratio: f64, hazards: &[f64], out: RowTerms) -> f64 {
        // A small array is much cheaper to set up, and nearly every fit has few pieces.
        match self.pieces.count() {
            ..=4 => self.row_within::<5>(i, ratio, hazards, out),
            _ => self.row_within::<{ MAX_PIECES + 1 }>(i, ratio, hazards, out),
        }
    }

    fn pieces<const ROOM: usize>(&self, ratio: f64, hazards: &[f64]) -> [Piece; ROOM] {
        let beyond = Piece {
            pace: 0.0,
            start: f64::INFINITY,
            gain: 0.0,
            entry: self.table.at(f64::INFINITY),
        };
        let (mut pieces, mut start, knots) = ([beyond; ROOM], 0.0, self.pieces.0);
        for (j, hazard) in hazards.iter().map(|hazard| ratio * hazard).enumerate() {
            pieces[j] = Piece {
                pace: 1.0 / hazard,
                start,
                gain: hazard * (knots[j + 1] - knots[j]),
                entry: self.table.at(start),
            };
            start += pieces[j].gain;
        }
        pieces
    }

    /// Gives what an event adds to a row's equations in the pieces' log hazards, from its piece and
    /// its cumulative hazard.
    pub(super) fn jumps<const N: usize, const ROOM: usize>(
        &self,
        ratio: f64,
        hazards: &[f64],
    ) -> impl Fn(usize, f64) -> [f64; N] {
        let (pieces, count) = (self.pieces::<ROOM>(ratio, hazards), self.pieces.count());
        move |piece, hazard| {
            let (mut from, mut tails, mut jump) =
                (self.table.at(hazard).above, [[0.0; 2]; N], [0.0; N]);
            for j in piece..count {
                let survival = (hazard - pieces[j + 1].start).min(0.0).exp();
                let to = pieces[j + 1].entry.above.map(|above| above * survival);
                (tails[j], from) = ([to[0] - from[0], to[1] - from[1]], to);
            }
            expand(&pieces[..count], &tails, &mut jump);
            jump
        }
    }

    fn row_within<const ROOM: usize>(
        &self,
        i: usize,
        ratio: f64,
        hazards: &[f64],
        out: RowTerms,
    ) -> f64 {
        let (knots, count, rows) = (self.pieces.0, self.pieces.count(), self.rows);
        let pieces = self.pieces::<ROOM>(ratio, hazards);
        let time = |at: f64| {
            let piece = self.pieces.holding(at);
            let hazard = pieces[piece].start + self.pieces.exposure(piece, at) / pieces[piece].pace;
            Time { piece, hazard, entry: self.table.at(hazard) }
        };
        let (y, z, censored) = (time(rows.y[i]), time(rows.entry[i]), f64::from(!rows.event[i]));

        // The kernel's moments on each piece, and the comparison `c` at the piece's start.
        let (mut moments, mut compared) = ([[0.0; 2]; ROOM], [0.0; ROOM]);
        let (score, size) = (&mut out.score[1..], count + 1);
        let mut add = |row: usize, column: usize, value: f64| {
            out.jacobian[(row + 1) * size + column + 1] += value
        };
        for (time, sign, unseen) in [(&z, 1.0, 1.0), (&y, -1.0, censored)] {
            let (mut from, mut survival) = (time.entry, 1.0);
            let mut tails = [[0.0; 2]; ROOM];
            for j in time.piece..count {
                let (to, next_survival) =
                    (pieces[j + 1].entry, (time.hazard - pieces[j + 1].start).exp());
                for k in 0..2 {
                    tails[j][k] = unseen * (from.above[k] * survival - to.above[k] * next_survival);
                    moments[j][k] += sign * (to.below[k] - from.below[k] - tails[j][k]);
                }
                // A time exactly on a knot has no later knot there, so the indicators stay strict.
                compared[j + 1] += sign * (1.0 - unseen * next_survival);
                (from, survival) = (to, next_survival);
            }
            // The row's own level moves with the parameters.
            if time.hazard > 0.0 {
                let mut pull = [0.0; ROOM];
                expand(&pieces[..count], &tails, &mut pull);
                let gradient = |j: usize| {
                    if j < time.piece { pieces[j].gain } else { time.hazard - pieces[j].start }
                };
                let at_event = (1.0 - unseen) * time.entry.below_slope[0] * pieces[time.piece].pace;
                for (a, pull) in pull[..count].iter().enumerate() {
                    let factor =
                        -sign * pull + if a <= time.piece { at_event * gradient(a) } else { 0.0 };
                    (0..=time.piece).for_each(|b| add(a, b, factor * gradient(b)));
                }
            }
        }
        expand(&pieces[..count], &moments, score);

        let mut loss = 0.0;
        for (j, (piece, [mass, moment])) in pieces[..count].iter().zip(moments).enumerate() {
            let own = (moment - piece.start * mass) * piece.pace;
            loss += (rows.y[i] - knots[j]) * mass - own;
            add(j, j, -own);
            // The derivative of the quantile function jumps at the piece's start.
            let jump = if j > 0 {
                piece.entry.below_slope[0] * compared[j] * (piece.pace - pieces[j - 1].pace)
            } else {
                0.0
            };
            for (e, earlier) in pieces[..j].iter().enumerate() {
                let cross = mass * piece.pace * earlier.gain;
                add(e, e, cross);
                add(e, j, -cross);
                add(j, e, -cross);
                (0..j).for_each(|f| add(e, f, -jump * earlier.gain * pieces[f].gain));
            }
        }
        sum_into_ratio(out);
        loss
    }
}

/// Integrates `∂h/∂(log hazard)`, over each piece's hazard, against a kernel with these moments.
fn expand(pieces: &[Piece], moments: &[[f64; 2]], out: &mut [f64]) {
    let mut later = 0.0;
    for (j, piece) in pieces.iter().enumerate().rev() {
        let [mass, moment] = moments[j];
        out[j] = (moment - piece.start * mass) * piece.pace + piece.gain * later;
        later += mass * piece.pace;
    }
}
