//! A rising, piecewise linear function. It jumps at a value that many subjects share.

/// A monotone transformation, as straight lines between knots.
///
/// A value that stands twice is a jump. Beyond the ends the outermost lines go on, unless the scale is closed there.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    /// The knots, rising.
    pub values: Vec<f64>,
    /// The transformation at each.
    pub heights: Vec<f64>,
    /// Whether no value lies below the first knot, and whether none lies above the last.
    pub closed: [bool; 2],
}

/// A place on a scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Bottom,
    /// The line from this knot to the next, and the fraction of the way along it.
    On(usize, f64),
    Top,
}

impl Scale {
    pub(super) fn lines(&self) -> usize {
        self.values.len() - 1
    }

    pub(super) fn width(&self, line: usize) -> f64 {
        self.values[line + 1] - self.values[line]
    }

    pub(super) fn rise(&self, line: usize) -> f64 {
        self.heights[line + 1] - self.heights[line]
    }

    /// The places just below and just above `value`, which differ at a jump.
    pub(super) fn places(&self, value: f64) -> [Place; 2] {
        let counts = [
            self.values.partition_point(|&knot| knot < value),
            self.values.partition_point(|&knot| knot <= value),
        ];
        let is_jump = counts[1] > counts[0] + 1;
        let [below, above] = counts.map(|count| match count {
            0 if self.closed[0] => Place::Bottom,
            _ if count == self.values.len() && self.closed[1] => Place::Top,
            _ => {
                let line = count.clamp(1, self.lines()) - 1;
                Place::On(line, (value - self.values[line]) / self.width(line))
            }
        });
        match (below, above) {
            (Place::On(..), Place::On(..)) if !is_jump => [below; 2],
            _ => [below, above],
        }
    }

    pub(super) fn height(&self, place: Place) -> f64 {
        match place {
            Place::Bottom => f64::NEG_INFINITY,
            Place::On(line, fraction) => self.heights[line] + fraction * self.rise(line),
            Place::Top => f64::INFINITY,
        }
    }

    /// The transformation just below and just above `value`.
    pub(super) fn at(&self, value: f64) -> [f64; 2] {
        self.places(value).map(|place| self.height(place))
    }

    /// The least value whose transformation reaches `height`.
    pub(super) fn inverse(&self, height: f64) -> f64 {
        match self.heights.partition_point(|&knot| knot < height) {
            0 if self.closed[0] => self.values[0],
            count if count == self.heights.len() && self.closed[1] => self.values[count - 1],
            count => {
                let line = count.clamp(1, self.lines()) - 1;
                let value = self.values[line]
                    + (height - self.heights[line]) / self.rise(line) * self.width(line);
                // Rounding must not carry a quantile past a knot, and so past a higher one.
                self.values.get(count).map_or(value, |&next| value.min(next))
            }
        }
    }

    /// Whether it is a scale at all, as one from a damaged file may not be.
    pub(super) fn is_valid(&self) -> bool {
        let rises = |knots: &[f64]| knots.is_sorted() && knots.iter().all(|knot| knot.is_finite());
        self.values.len() > 1
            && self.values.len() == self.heights.len()
            && rises(&self.values)
            && rises(&self.heights)
    }
}

pub(super) fn logistic(value: f64) -> f64 {
    1.0 / (1.0 + (-value).exp())
}

pub(super) fn logit(probability: f64) -> f64 {
    probability.ln() - (-probability).ln_1p()
}

/// `ln(1 + exp(value))`
pub(super) fn softplus(value: f64) -> f64 {
    value.max(0.0) + (-value.abs()).exp().ln_1p()
}
