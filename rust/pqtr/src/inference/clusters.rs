//! Clusters of neighbouring cells, and their threshold-free enhancement (Smith and Nichols).

use ndarray::{ArrayD, ArrayView2, ArrayViewD, Axis, IxDyn};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::largest;
use crate::tensor::{Graph, Neighbours};

const ABSENT: u32 = u32::MAX;

/// The component tree of a map: as a threshold falls, cells of one sign join into ever larger clusters.
#[derive(Default)]
struct Tree {
    /// The cells that are not 0: the negative ones and then the positive, each from the largest down.
    cells: Vec<usize>,
    /// For each of those, the size of its cluster as it joins, and the place of the next cell to join that.
    sizes: Vec<u32>,
    next: Vec<u32>,
    /// Union-find over the places.
    roots: Vec<u32>,
    /// For each vertex, the place of a cell of the present sign that is at it.
    places: Vec<u32>,
    keys: Vec<u64>,
}

impl Tree {
    /// Of the `values`, only those of the cells `in_use` may differ from 0.
    fn grow(&mut self, graph: &Graph, values: &[f64], in_use: impl Iterator<Item = usize>) {
        self.keys.clear();
        let key = |cell: usize| u64::from(!(values[cell] as f32).to_bits()) << 32 | cell as u64;
        self.keys.extend(in_use.filter(|&cell| values[cell] != 0.0).map(key));
        self.keys.sort_unstable();
        self.cells.clear();
        self.cells.extend(self.keys.iter().map(|&key| key as u32 as usize));
        for (list, fill) in
            [(&mut self.sizes, 1), (&mut self.next, ABSENT), (&mut self.roots, ABSENT)]
        {
            list.clear();
            list.resize(self.keys.len(), fill);
        }
        let negative = self.cells.partition_point(|&cell| values[cell] < 0.0);
        for side in [0..negative, negative..self.cells.len()] {
            self.places.clear();
            self.places.resize(graph.vertices(), ABSENT);
            side.for_each(|place| self.join(graph, place, values.len()));
        }
    }

    /// The newest cell of a cluster is its root.
    fn join(&mut self, graph: &Graph, place: usize, first_hub: usize) {
        let (cell, own) = (self.cells[place], place as u32);
        (self.places[cell], self.roots[place]) = (own, own);
        for &vertex in graph.around(cell) {
            let mut other = self.places[vertex as usize];
            if vertex as usize >= first_hub {
                self.places[vertex as usize] = own;
            }
            // Every step of the way is about to belong to the new cell.
            while other != ABSENT && other != own {
                let above = std::mem::replace(&mut self.roots[other as usize], own);
                if above == other {
                    self.next[other as usize] = own;
                    self.sizes[place] += self.sizes[other as usize];
                    break;
                }
                other = above;
            }
        }
    }

    /// For each place, the integral of `√size × height²` from 0 up to the cell's height.
    fn enhanced(&self, values: &[f64]) -> Vec<f64> {
        let cube = |place: usize| values[self.cells[place]].abs().powi(3) / 3.0;
        let mut totals = vec![0.0; self.cells.len()];
        for place in (0..totals.len()).rev() {
            let (below, floor) = match self.next[place] {
                ABSENT => (0.0, 0.0),
                next => (totals[next as usize], cube(next as usize)),
            };
            totals[place] = below + f64::from(self.sizes[place]).sqrt() * (cube(place) - floor);
        }
        totals
    }
}

/// Numbers from 1 the clusters of neighbouring cells that are `chosen` and have one sign in `map`. Others get 0.
pub fn connected_cells(
    map: ArrayViewD<f64>,
    chosen: ArrayViewD<bool>,
    neighbours: &Neighbours,
) -> Result<ArrayD<usize>> {
    crate::checks::check_shape("chosen", map.shape(), chosen.shape())?;
    let values: Vec<f64> =
        map.iter().zip(&chosen).map(|(&value, &is)| if is { value } else { 0.0 }).collect();
    let (mut tree, mut labels, mut count) = (Tree::default(), vec![0; values.len()], 0);
    tree.grow(&neighbours.graph(map.view())?, &values, 0..values.len());
    for (&cell, &next) in tree.cells.iter().zip(&tree.next).rev() {
        count += usize::from(next == ABSENT);
        labels[cell] = if next == ABSENT { count } else { labels[tree.cells[next as usize]] };
    }
    Ok(ArrayD::from_shape_vec(map.shape(), labels).expect("a label for each cell"))
}

/// The enhanced correlations over the draws of a test. The first draw is the data as observed.
pub(super) struct Enhancement {
    graph: Graph,
    /// For each cell in use: its place in row-major order, its place in a row of sums, and what turns that into a
    /// correlation.
    sources: Vec<(usize, usize, f64)>,
    /// In row-major order.
    observed: Vec<f64>,
    pub maxima: Vec<f64>,
}

impl Enhancement {
    /// `shaped` lays a row of sums out like one subject.
    pub(super) fn new(
        neighbours: &Neighbours,
        scales: &[f64],
        shaped: impl Fn(Vec<f64>) -> ArrayD<f64>,
    ) -> Result<Self> {
        let (map, places) = (
            shaped(scales.to_vec()),
            shaped((0..scales.len()).map(|place| place as f64).collect()),
        );
        let cells = places.iter().zip(&map).enumerate().filter(|(_, (_, scale))| **scale > 0.0);
        let sources = cells.map(|(cell, (&place, &scale))| (cell, place as usize, scale)).collect();
        Ok(Self {
            graph: neighbours.graph(map.view())?,
            sources,
            observed: vec![0.0; map.len()],
            maxima: Vec::new(),
        })
    }

    /// Takes a row of the cells' sums for each further draw.
    pub(super) fn add(&mut self, sums: ArrayView2<f64>, control: &Control) -> Result<()> {
        let scratch = || (Tree::default(), vec![0.0; self.observed.len()]);
        let enhance = |(tree, values): &mut (Tree, Vec<f64>), row: ndarray::ArrayView1<f64>| {
            self.sources.iter().for_each(|&(cell, place, scale)| values[cell] = row[place] * scale);
            tree.grow(&self.graph, values, self.sources.iter().map(|source| source.0));
            tree.enhanced(values)
        };
        let maxima = control.map(sums.axis_chunks_iter(Axis(0), 4), |rows| {
            let own = &mut scratch();
            Ok(rows.outer_iter().map(|row| largest(&enhance(own, row))).collect::<Vec<_>>())
        })?;
        if self.maxima.is_empty() {
            let mut own = scratch();
            let totals = enhance(&mut own, sums.row(0));
            own.0.cells.iter().zip(totals).for_each(|(&cell, total)| self.observed[cell] = total);
        }
        self.maxima.extend(maxima.concat());
        Ok(())
    }

    pub(super) fn shaped(&self, of: impl Fn(f64) -> f64, shape: &[usize]) -> ArrayD<f64> {
        let values = self.observed.iter().map(|&value| of(value)).collect();
        ArrayD::from_shape_vec(IxDyn(shape), values).expect("a value for each cell")
    }
}
