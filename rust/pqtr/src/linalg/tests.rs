//! Each kernel against its naive twin, on every instruction set that this CPU has.

use super::matvec::{Combination, Projection, Update};
use super::*;

const SIZES: [usize; 14] = [1, 2, 3, 4, 5, 7, 8, 9, 15, 17, 24, 31, 33, 50];

/// Small integers, so that sums are exact in any order.
fn integers(len: usize, seed: usize) -> Vec<f64> {
    (0..len).map(|i| (scatter(i + 7919 * seed) * 17.0).floor() - 8.0).collect()
}

fn assert_lower_triangle(gram: &[f64], size: usize, expected: impl Fn(usize, usize) -> f64) {
    for (i, j) in (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let found = gram[i * size.next_multiple_of(LINE) + j];
        assert_eq!(found, 1.0 + expected(i, j), "entry ({i}, {j}) of {size}");
    }
}

fn each_case(check: impl Fn(Cpu, usize, usize)) {
    for cpu in Cpu::all() {
        SIZES.iter().for_each(|&a| SIZES.iter().for_each(|&b| check(cpu, a, b)));
    }
}

#[test]
fn products_match_the_naive_loop() {
    each_case(|cpu, rows, columns| {
        let (depth, stride) = (1 + (rows + columns) % 6, columns + 3);
        let left = integers(rows * depth, 1);
        let right = integers((depth - 1) * columns + columns.next_multiple_of(LINE), 2);
        for (down, across) in [(depth, 1), (1, rows)] {
            let product = Product {
                left: &left,
                rows: Steps::new(rows, down),
                depth: Steps::new(depth, across),
                right: &right,
                right_stride: columns,
                columns,
            };
            let mut out = vec![0.5; rows * stride];
            product.write_to(cpu, &mut out, stride, &mut Ahead(&[0, 64, usize::MAX]));
            for (index, &found) in out.iter().enumerate() {
                let (i, j) = (index / stride, index % stride);
                let term = |k: usize| left[i * down + k * across] * right[k * columns + j];
                let expected = if j < columns { (0..depth).map(term).sum::<f64>() } else { 0.5 };
                assert_eq!(found, expected, "{cpu:?}: entry ({i}, {j}) of {rows} x {columns}");
            }
        }
    });
}

#[test]
fn outer_products_match_the_naive_loop() {
    each_case(|cpu, size, count| {
        let (steps, runs) = (Steps::new(3 * count, size), Steps::new(3, 3 * count * size + 5));
        let data = integers(runs.last() + steps.last() + size.next_multiple_of(LINE), 3);
        let mut gram = vec![1.0; size * size.next_multiple_of(LINE)];
        add_outer_products(cpu, &data, size, [runs, steps], &mut gram, &mut Ahead::default());
        let starts =
            (0..3).flat_map(|run| (0..steps.count).map(move |i| run * runs.stride + i * size));
        assert_lower_triangle(&gram, size, |i, j| {
            starts.clone().map(|s| data[s + i] * data[s + j]).sum()
        });
    });
}

#[test]
fn dot_products_match_the_naive_loop() {
    each_case(|cpu, size, count| {
        let len = (2 * count - 1) * LINE;
        let (rows, runs) = (Steps::new(size, len + LINE), Steps::new(2, size * (len + LINE)));
        let data = integers(runs.last() + rows.last() + len, 4);
        let mut gram = vec![1.0; size * size.next_multiple_of(LINE)];
        add_dot_products(cpu, &data, [rows, runs], len, &mut gram, &mut Ahead::default());
        let offsets = (0..len).chain(runs.stride..runs.stride + len);
        let entry = |i: usize, k: usize| data[i * rows.stride + k];
        assert_lower_triangle(&gram, size, |i, j| {
            offsets.clone().map(|k| entry(i, k) * entry(j, k)).sum()
        });
    });
}

#[test]
fn matrix_vector_products_match_the_naive_loops() {
    each_case(|cpu, rows, count| {
        // Long enough, for some sizes, to take more than one block of rows.
        let rows = if rows == 50 { 2053 } else { rows };
        let (stride, vector, weights) =
            (rows.next_multiple_of(LINE), &integers(rows, 5), &integers(count, 6));
        let values = &integers(stride * count, 7);
        let entry = |i: usize, j: usize| values[j * stride + i];

        let mut out = vec![0.5; count];
        cpu.run(Projection { values, stride, vector, out: &mut out });
        assert!(
            (0..count).all(|j| out[j] == (0..rows).map(|i| entry(i, j) * vector[i]).sum::<f64>())
        );

        let mut out = vector.clone();
        cpu.run(Combination { values, stride, factor: 2.0, weights, out: &mut out });
        let combined = |i: usize| (0..count).map(|j| entry(i, j) * weights[j]).sum::<f64>();
        assert!((0..rows).all(|i| out[i] == vector[i] + 2.0 * combined(i)));

        let mut updated = values.clone();
        cpu.run(Update { values: &mut updated, stride, vector, weights });
        let change =
            |index: usize| vector.get(index % stride).map_or(0.0, |v| v * weights[index / stride]);
        assert!((0..values.len()).all(|index| updated[index] == values[index] - change(index)));
    });
}
