"""The upgrade from format version 1, which held each private object's class name and fields."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .schema import KINDS, Maybe, Saved
from .values import Node, Reader

Fields = dict[str, Any]


def upgraded(description: Fields, arrays: Mapping[str, NDArray[Any]]) -> Saved:
    root: Saved = _ObjectReader(arrays, description["objects"]).value(description["root"])
    return root


class _ObjectReader(Reader):
    def __init__(self, arrays: Mapping[str, NDArray[Any]], objects: list[Node]) -> None:
        super().__init__(arrays)
        self._objects = objects

    def tagged(self, tag: str, content: Node) -> Any:
        if tag == "function":
            return _lost_function
        if tag != "object":
            return super().tagged(tag, content)
        name, fields = self._objects[content][0], self._fields(content)
        if name == "TPCRFit":
            path = [self._fields(node["object"]) for node in self._objects[content][1]["path"]]
            return _tpcr(fields, path)
        return _UPGRADES[name](fields)

    def _fields(self, place: int) -> Fields:
        # The fits of a path refer to each other.
        nodes = self._objects[place][1].items()
        return {name: self.value(node) for name, node in nodes if name != "path"}


def _lost_function(*_: Any, **__: Any) -> Any:
    raise ValueError(
        "a function among the fit's args was not kept in its file; "
        "load it with a Q that calls that function itself"
    )


def _kind(kind: str, **changed: Any) -> Callable[[Fields], Saved]:
    """Entries from the fields of the same name, or if `changed` from another or a function."""

    def upgrade(old: Fields) -> Saved:
        public = {name: value for name, value in old.items() if name in KINDS[kind]}
        new = {name: how(old) if callable(how) else old[how] for name, how in changed.items()}
        return Saved(kind, _completed(public | new, KINDS[kind]))

    return upgrade


def _completed(value: Any, entry: Any) -> Any:
    """With None for each entry that came later."""
    if isinstance(entry, list):
        return [_completed(item, entry[0]) for item in value]
    if isinstance(entry, Maybe) and value is not None:
        return _completed(value, entry.entry)
    if not isinstance(entry, dict) or not isinstance(value, dict):
        return value
    return value | {
        name: _completed(value.get(name), own)
        for name, own in entry.items()
        if name in value or isinstance(own, Maybe)
    }


def _named(names: str, rows: list[Any]) -> list[Fields]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def _performance(rows: list[Any]) -> list[Fields]:
    return _named("subjects loss baseline_loss gain below", rows)


def _rows(old: Fields) -> Fields:
    terms = old["terms"]
    return {
        **{name: terms[name] for name in ("formula", "response", "response_columns", "right")},
        "columns": _named("name levels", list(terms["columns"].items())),
        "design_names": terms["names"],
        "table": old["frame"],
        "positions": np.arange(len(old["design"])),
        "design": old["design"],
        "observed": old["rows"],
        "left_out": _named("reason count", list(old["left_out"].items())),
    }


def _q_fit(kind: str) -> Callable[[Fields], Saved]:
    def upgrade(old: Fields) -> Saved:
        # Whole counts were held at the middle of their steps.
        observed = old["_study"]["observed"]
        observed["y"] = observed["y"] - old["_shift"]
        family = None if callable(Q := old.pop("Q")) else Q["name"]
        changed = {"rows": "_study", "args": "_args", "offset_column": "_offset_column"}
        return _kind(kind, **changed)(old | {"family": family, "whole_counts": old["_shift"] > 0})

    return upgrade


def _tpcr(chosen: Fields, path: list[Fields]) -> Saved:
    for fit in path:
        factors, _ = fit.pop("_factors"), fit.pop("_setting")
        fit["cov_factors"] = factors and _named("variances within across", [factors])[0]
    return Saved("tpcr", {"k": chosen["k"], "path": path, "setting": chosen["_setting"]})


_FIT = {"covariates": "_covariates", "cells": "_geometry"}
_UPGRADES: dict[str, Callable[[Fields], Any]] = {
    **dict.fromkeys(["Space", "Geometry", "Observations", "Terms", "Family", "_Setting"], dict),
    "Covariates": lambda old: {
        "columns": _named("name levels", list(old["levels"].items())),
        "named": old["named"],
    },
    "Study": _rows,
    "Fit": _kind("pqtr", **_FIT),
    "CVFit": _kind(
        "pqtr_cv",
        **_FIT,
        failures=lambda old: _named("u reason", list(old["cv_failures"].items())),
    ),
    "RefinedFit": _kind(
        "pqtr_refined",
        **_FIT,
        trials=lambda old: _named("prior tau penalty cv_loss weight", old["_trials"]),
    ),
    "QuantileFits": _kind("levels", fits=lambda old: list(old["_fits"])),
    "PermutationTest": _kind("permutation_test", cells="_geometry"),
    "Bootstrap": _kind(
        "bootstrap",
        effects=lambda old: _named(
            "estimate std_error degrees_of_freedom withheld", old["_effects"]
        ),
    ),
    "Validation": _kind(
        "cross_validate",
        held_out="_predictions",
        u="_us",
        overall=lambda old: _performance(old["_overall"]),
        by_fold=lambda old: list(map(_performance, old["_by_fold"])),
    ),
    "PredictionIntervals": _kind("prediction_intervals"),
    "QuantileRegression": _kind("quantile_regression"),
    "QFit": _q_fit("qest"),
    "QLinearFit": _q_fit("qlm"),
    "CoxFit": _kind("qcoxph", rows="_study"),
    "SurvivalCurves": _kind("survival_curves"),
}
