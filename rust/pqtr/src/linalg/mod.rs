//! Dense linear algebra: the only place that knows faer, nalgebra or an instruction set.

mod basis;
mod columns;
mod dense;
mod eigen;
mod inner;
mod lanczos;
mod matvec;
mod outer;
mod pages;
mod simd;
#[cfg(test)]
mod tests;
mod vector;

pub(crate) use basis::Basis;
pub(crate) use columns::Columns;
pub(crate) use dense::{
    add_gram, add_gram_in_parallel, add_product, cholesky_and_inverse, gram, inverse, mirror_lower,
    product, product_in_parallel, solve_large_positive, solve_positive, times_vector,
    write_product,
};
pub(crate) use eigen::{eigenvalues, left_singular_vectors, symmetric_eigen};
pub(crate) use inner::add_dot_products;
pub(crate) use lanczos::leading_direction;
pub(crate) use outer::{Product, Steps, add_outer_products, even_part};
pub(crate) use pages::large_zeros;
pub(crate) use simd::{Ahead, Aligned, Cpu, LINE, prefetch, vectorised};
pub(crate) use vector::{add_scaled, dot, lane_sums, largest, norm, scatter, sign_of_peak};
