//! Many weighted sums at once, as matrix products. Axes here are in memory order.

use ndarray::{Array2, ArrayView2, ArrayViewD, ArrayViewMut2, Axis, aview1, s};

use super::sums::Pass;
use crate::error::Result;
use crate::linalg::{LINE, add_product, even_part, product};
use crate::tensor::modes::mode_gram;
use crate::tensor::tiles::tiling::Region;

/// Cells and subjects in one product.
const WIDTH: usize = 192;
const DEPTH: usize = 512;
/// Entries of the subjects' own Gram matrices to hold at a time.
const GRAM_VALUES: usize = 1 << 19;

/// Adds to a row of `sums` for each column of the weights, and the squares to any row after them.
pub(super) fn add_many_sums(pass: &Pass, mut sums: ArrayViewMut2<f64>) -> Result<()> {
    let Pass { reader, members, centre, weights, control, .. } = *pass;
    let width = even_part(centre.len().div_ceil(LINE), WIDTH / LINE) * LINE;
    let depth = even_part(members.len(), DEPTH);
    control.map(sums.axis_chunks_iter_mut(Axis(1), width).enumerate(), |(index, own)| {
        let (first, len) = (index * width, own.ncols());
        let (mut sums, mut squares) = own.split_at(Axis(0), weights.ncols());
        let mut buffer = vec![0.0; depth * len];
        for (members, weights) in
            members.chunks(depth).zip(weights.axis_chunks_iter(Axis(0), depth))
        {
            control.check()?;
            let values = &mut buffer[..members.len() * len];
            reader.read(Region::run(first..first + len), members, centre, values);
            let tile = ArrayView2::from_shape((members.len(), len), values).expect("whole rows");
            add_product(sums.view_mut(), weights.t(), tile);
            for mut squares in squares.rows_mut() {
                for (member, row) in tile.outer_iter().enumerate() {
                    let weight = weights.get([member, 0]).unwrap_or(&1.0);
                    squares.zip_mut_with(&row, |sum, x| *sum += weight * x * x);
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// Takes each member's Gram matrices once, and adds them to `grams` under each column of `weights`.
pub(super) fn add_weighted_grams(
    pass: &Pass,
    weights: ArrayView2<f64>,
    grams: &mut [Vec<Array2<f64>>],
) -> Result<()> {
    let Pass { reader, dims, members, centre, control, .. } = *pass;
    if grams.is_empty() {
        return Ok(());
    }
    let entries: usize = dims.iter().map(|len| len * (len + 1) / 2).sum();
    let depth = even_part(members.len(), (GRAM_VALUES / entries).clamp(2 * LINE, DEPTH));
    let mut packed = Array2::zeros((depth, entries));
    for (members, weights) in members.chunks(depth).zip(weights.axis_chunks_iter(Axis(0), depth)) {
        let mut packed = packed.slice_mut(s![..members.len(), ..]);
        control.map(members.iter().zip(packed.rows_mut()), |(&member, row)| {
            let mut values = vec![0.0; centre.len()];
            reader.read(Region::run(0..centre.len()), &[member], centre, &mut values);
            let subject = ArrayViewD::from_shape(dims, &values).expect("a whole subject");
            let mut rest = row.into_slice().expect("a new array is contiguous");
            for axis in 0..dims.len() {
                for (index, row) in
                    mode_gram(subject.view(), axis, control)?.outer_iter().enumerate()
                {
                    let out = rest.split_off_mut(..=index).expect("room for each triangle");
                    out.copy_from_slice(&row.to_slice().expect("a row is contiguous")[..=index]);
                }
            }
            Ok(())
        })?;
        let batch = even_part(grams.len(), 3 * LINE);
        let batches = grams.chunks_mut(batch).zip(weights.axis_chunks_iter(Axis(1), batch));
        control.map(batches, |(grams, weights)| {
            for (grams, sum) in grams.iter_mut().zip(product(weights.t(), packed.view()).rows()) {
                let mut rest = sum.to_slice().expect("a row is contiguous");
                for (index, mut row) in
                    grams.iter_mut().flat_map(|g| g.outer_iter_mut().enumerate())
                {
                    let more = rest.split_off(..=index).expect("room for each triangle");
                    row.slice_mut(s![..=index]).scaled_add(1.0, &aview1(more));
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
