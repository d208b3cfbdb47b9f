//! Harrell's concordance, in `O(n log n)`.

use ndarray::ArrayView1;

use crate::checks::check_vector;
use crate::error::{Result, invalid};
use crate::qest::response::{Response, Rows};

/// How well a score orders the failures.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Concordance {
    /// Among pairs at risk together, the share in which the higher score fails first. Tied scores count ½.
    pub estimate: f64,
    /// By the infinitesimal jackknife.
    pub standard_error: f64,
}

/// Weights by the rank of their score: a Fenwick tree.
struct Ranked {
    tree: Vec<f64>,
    at: Vec<f64>,
    total: f64,
}

impl Ranked {
    fn new(ranks: usize) -> Self {
        Self { tree: vec![0.0; ranks + 1], at: vec![0.0; ranks], total: 0.0 }
    }

    fn add(&mut self, rank: usize, weight: f64) {
        (self.at[rank], self.total) = (self.at[rank] + weight, self.total + weight);
        let mut node = rank + 1;
        while node < self.tree.len() {
            self.tree[node] += weight;
            node += node & node.wrapping_neg();
        }
    }

    /// The weight below a rank, and half of that at it.
    fn below(&self, rank: usize) -> f64 {
        let (mut sum, mut node) = (0.5 * self.at[rank], rank);
        while node > 0 {
            sum += self.tree[node];
            node &= node - 1;
        }
        sum
    }
}

/// What happens to a row, in the order that settles ties: two events at one time are no pair, and a
/// row censored at an event's time outlived it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    LeaveToFail,
    Fail,
    Censor,
    Enter,
}

/// The concordance of `risk`, such as a linear predictor, with the times of failure.
pub fn concordance(response: &Response, risk: ArrayView1<f64>) -> Result<Concordance> {
    let rows = Rows::new(response)?;
    check_vector("risk", risk, rows.len())?;
    let mut distinct = risk.to_vec();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    let ranks: Vec<usize> =
        risk.iter().map(|score| distinct.partition_point(|other| other < score)).collect();
    let mut steps: Vec<(f64, Step, usize)> = Vec::new();
    for i in 0..rows.len() {
        let exits: &[Step] =
            if rows.event[i] { &[Step::LeaveToFail, Step::Fail] } else { &[Step::Censor] };
        // Adding zero makes -0 and 0 one time.
        steps.extend(exits.iter().map(|&step| (rows.y[i] + 0.0, step, i)).chain([(
            rows.entry[i] + 0.0,
            Step::Enter,
            i,
        )]));
    }
    steps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let (mut at_risk, mut failed) = (Ranked::new(distinct.len()), Ranked::new(distinct.len()));
    // For each row, the weight of its concordant partners and of all its partners.
    let mut partners = vec![[0.0; 2]; rows.len()];
    for (_, step, i) in steps {
        let (rank, weight, [concordant, all]) = (ranks[i], rows.weights[i], &mut partners[i]);
        if step == Step::Fail {
            (*concordant, *all) = (*concordant + at_risk.below(rank), *all + at_risk.total);
            failed.add(rank, weight);
        } else {
            // The failures that it outlives are those at its exit, less those at its entry.
            let sign = if step == Step::Enter { -1.0 } else { 1.0 };
            (*concordant, *all) = (
                *concordant + sign * (failed.total - failed.below(rank)),
                *all + sign * failed.total,
            );
            at_risk.add(rank, -sign * weight);
        }
    }
    let weighted = || partners.iter().zip(&rows.weights);
    let [concordant, pairs] =
        [0, 1].map(|k| 0.5 * weighted().map(|(counts, weight)| counts[k] * weight).sum::<f64>());
    if pairs < 1e-9 {
        return Err(invalid("response", "a failure while another row is at risk", "none"));
    }
    let estimate = concordant / pairs;
    let squares = weighted()
        .map(|([concordant, all], weight)| (weight * (concordant - estimate * all)).powi(2));
    Ok(Concordance { estimate, standard_error: squares.sum::<f64>().sqrt() / pairs })
}
