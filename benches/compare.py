"""Times pqtr beside its peers in one run, after checking that they give the same answer.

    python benches/compare.py [section ...]

Each figure is the best of several runs, with the two sides taking turns.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the oracle and the simulations

import cohort
import covariates
import distribution
import error_rates
import fits
import inference
import methods
import qest_designs
import qest_speed
import real
import refined
import scaling
import solvers
import study_times
import surfaces
import targeted

SECTIONS = {
    "fit": fits.single,
    "cv": fits.cross_validated,
    "shapes": fits.other_shapes,
    "solver": solvers.exact_solvers,
    "layouts": scaling.layouts,
    "threads": scaling.threads,
    "extras": scaling.quantiles_and_predict,
    "growth": scaling.growth,
    "methods": methods.times,
    "surfaces": surfaces.times,
    "recommended": study_times.recommended,
    "masks": study_times.masks_and_symmetry,
    "files": study_times.from_files,
    "cohort": cohort.sources,
    "refined": refined.simulated,
    "refined_other": refined.other_designs,
    "refined_maps": refined.maps,
    "refined_noise": refined.noise,
    "refined_seeds": refined.seeds,
    "real": real.table,
    "distribution_calibration": distribution.calibration,
    "distribution_survival": distribution.survival,
    "distribution_medians": distribution.medians,
    "distribution_diagnosis": distribution.diagnosis,
    "distribution_times": distribution.times,
    "refined_times": refined.times,
    "refined_picture": refined.picture,
    "tests": error_rates.tests,
    "tests_real": error_rates.tests_on_real_arrays,
    "tests_censored": error_rates.censored_tests,
    "cluster_power": error_rates.cluster_power,
    "cluster_times": inference.cluster_times,
    "gain_errors": inference.gain_errors,
    "new_sites": inference.new_sites,
    "differences": error_rates.differences,
    "covariates": covariates.covariates,
    "cells": inference.cells,
    "intervals": inference.intervals,
    "inference_times": inference.times,
    "qest": qest_speed.beside_likelihood,
    "qest_growth": qest_speed.growth,
    "qest_rates": qest_speed.poisson_rates,
    "qest_real": qest_designs.real_censoring,
    "qest_rare": qest_designs.rare_events,
    "qest_small": qest_designs.small_designs,
    "qest_counts": qest_designs.counts,
    "rq": solvers.beside_quantreg_summary,
    "tpcr": targeted.speed,
    "tpcr_accuracy": targeted.accuracy,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n")
        SECTIONS[name]()
