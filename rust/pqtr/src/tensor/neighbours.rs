//! Which cells of an array are next to each other.

use ndarray::{ArrayViewD, Axis, Zip};

use super::modes::MIRRORED;
use crate::error::{Result, invalid, tuple};

/// The layout of a subject's cells, for smoothing and for clusters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Neighbours {
    /// [`Edges`](Self::Edges) for symmetric matrices or one triangle of them, and else a grid on every axis.
    #[default]
    Natural,
    /// Cells that are one step apart along one of these axes.
    Grid(Vec<usize>),
    /// The cells of a square matrix are edges, and those that share a node are neighbours.
    Edges,
    /// The cells are the vertices of meshes with these sides. Each end is a cell's place in row-major order.
    Mesh(Vec<[usize; 2]>),
}

/// The cells in row-major order, and then any hubs: vertices that only join cells, as a node joins its edges.
pub(crate) struct Graph {
    starts: Vec<usize>,
    targets: Vec<u32>,
}

impl Neighbours {
    pub(crate) fn check(&self, shape: &[usize]) -> Result<()> {
        let suits = match self {
            Self::Natural => true,
            Self::Grid(axes) => axes.iter().all(|&axis| axis < shape.len()),
            Self::Edges => matches!(shape, [rows, columns] if rows == columns),
            Self::Mesh(sides) => {
                let cells: usize = shape.iter().product();
                sides.as_flattened().iter().all(|&end| end < cells)
            }
        };
        let expected = "a square matrix for edges, and else the axes and vertices that they name";
        if suits {
            Ok(())
        } else {
            Err(invalid("neighbours", expected, format!("shape {}", tuple(shape))))
        }
    }

    /// `map` has a value for each cell, which is 0 where the cell is not in use.
    pub(crate) fn graph(&self, map: ArrayViewD<f64>) -> Result<Graph> {
        let (shape, count) = (map.shape(), map.len());
        self.check(shape)?;
        let steps = |&axis: &usize| {
            let step: usize = shape[axis + 1..].iter().product();
            let slabs = (0..count).step_by(step * shape[axis]);
            slabs
                .flat_map(move |at| at..at + step * (shape[axis] - 1))
                .map(move |cell| [cell, cell + step])
        };
        let (hubs, mut sides): (_, Vec<_>) = match self {
            Self::Natural if holds_edges(map.view()) => return Self::Edges.graph(map),
            Self::Natural => return Self::Grid((0..shape.len()).collect()).graph(map),
            Self::Grid(axes) => (0, axes.iter().flat_map(steps).collect()),
            Self::Mesh(sides) => (0, sides.clone()),
            Self::Edges => {
                let ends =
                    |cell| [cell / shape[0], cell % shape[0]].map(|node| [cell, count + node]);
                (shape[0], (0..count).flat_map(ends).collect())
            }
        };
        let in_use: Vec<bool> =
            map.iter().map(|&value| value != 0.0).chain(vec![true; hubs]).collect();
        sides.retain(|side| side.iter().all(|&end| in_use[end]));
        Ok(Graph::new(count + hubs, &sides))
    }
}

fn holds_edges(map: ArrayViewD<f64>) -> bool {
    if map.ndim() != 2 || map.len_of(Axis(0)) != map.len_of(Axis(1)) {
        return false;
    }
    let size = map.fold(0.0_f64, |most, value| most.max(value.abs()));
    let is_empty = |side: fn(&usize, &usize) -> bool| {
        map.indexed_iter().all(|(at, &value)| value == 0.0 || !side(&at[0], &at[1]))
    };
    is_empty(usize::lt)
        || is_empty(usize::gt)
        || Zip::from(&map).and(map.t()).all(|a, b| (a - b).abs() <= MIRRORED * size)
}

impl Graph {
    fn new(vertices: usize, sides: &[[usize; 2]]) -> Self {
        let mut starts = vec![0; vertices + 1];
        sides.as_flattened().iter().for_each(|&end| starts[end] += 1);
        (1..=vertices).for_each(|vertex| starts[vertex] += starts[vertex - 1]);
        let mut targets = vec![0; 2 * sides.len()];
        for (from, to) in sides.iter().flat_map(|&[a, b]| [(a, b), (b, a)]) {
            starts[from] -= 1;
            targets[starts[from]] = to as u32;
        }
        Self { starts, targets }
    }

    pub(crate) fn vertices(&self) -> usize {
        self.starts.len() - 1
    }

    /// The vertices within `most` steps of `start`, each with its steps, the nearest first. `seen` is all false
    /// before and after.
    pub(crate) fn ball(&self, start: usize, most: usize, seen: &mut [bool]) -> Vec<(usize, usize)> {
        let (mut found, mut next) = (vec![(start, 0)], 0);
        seen[start] = true;
        while let Some(&(vertex, steps)) = found.get(next).filter(|own| own.1 < most) {
            let fresh = self
                .around(vertex)
                .iter()
                .filter(|&&other| !std::mem::replace(&mut seen[other as usize], true));
            found.extend(fresh.map(|&other| (other as usize, steps + 1)));
            next += 1;
        }
        found.iter().for_each(|&(vertex, _)| seen[vertex] = false);
        found
    }

    pub(crate) fn around(&self, vertex: usize) -> &[u32] {
        &self.targets[self.starts[vertex]..self.starts[vertex + 1]]
    }
}
