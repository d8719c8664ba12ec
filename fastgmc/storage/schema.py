"""Format version 2: each part of a fit as a document, and back.

The names here are the file's own, so classes and fields can be renamed freely.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastgmc.core.axes import Axes
from fastgmc.core.entries import Observations
from fastgmc.core.problem import Inputs
from fastgmc.core.sides import SideInformation
from fastgmc.methods import registry
from fastgmc.methods.options import Evidence, Options, Scorecard
from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.model.intervals import Calibration
from fastgmc.monitor import Record
from fastgmc.selection.fitting import Solution
from fastgmc.selection.remedies import REMEDIES
from fastgmc.serving.state import State
from fastgmc.storage.archive import Document
from fastgmc.storage.checks import SIDES, checked, require
from fastgmc.storage.columns import (
    read_column,
    read_encoding,
    read_type,
    write_column,
    write_encoding,
    write_type,
)
from fastgmc.storage.labels import read_labels, read_wrapper, write_labels, write_wrapper
from fastgmc.storage.models import (
    GAP_KINDS,
    read_predictor,
    read_prior,
    write_predictor,
    write_prior,
)
from fastgmc.storage.sides import read_side, write_side

_SCORECARD = ("n_entries", "rmse", "coverage", "remedy", "remedy_rmse")
_HISTORY_COLUMNS = 5


def write_state(state: State, include_data: bool) -> Document:
    assert state.priors
    inputs, entries, solution = state.inputs, state.entries, state.solution
    return {
        "shape": entries.shape,
        "frame": inputs.axes.library,
        "wrapper": inputs.axes.wrapper and write_wrapper(inputs.axes.wrapper),
        **{
            name: {
                "labels": labels and write_labels(labels),
                "prior": write_prior(state.priors[axis]),
                **write_side(inputs.sides[axis].schema, state.encoding.sides[axis]),
            }
            for axis, (name, labels) in enumerate(zip(SIDES, inputs.axes.labels, strict=True))
        },
        "values": {
            **write_column(inputs.whole),
            "missing": None if inputs.missing_values is None else np.array(inputs.missing_values),
            "mean_weight": state.mean_weight,
        },
        "types": [write_type(own) for own in inputs.axes.types],
        **write_encoding(state.encoding),
        "entries": {
            "rows": entries.rows,
            "cols": entries.cols,
            "values": entries.values if include_data else None,
            "weights": entries.weights if include_data else None,
            "complete": state.has_entries,
        },
        "estimate": write_predictor(solution.predictor),
        "method": _write_method(solution.method),
        "run": {
            "history": np.array(solution.history, float).reshape(-1, _HISTORY_COLUMNS),
            "n_iter": solution.n_iter,
            "converged": solution.converged,
            "dtype": state.dtype,
            "seed": state.seed,
        },
    }


def read_state(document: Document) -> State:
    (m, n), values, run = document["shape"], document["values"], document["run"]
    sides = [document[name] for name in SIDES]
    labels = [side["labels"] and read_labels(side["labels"]) for side in sides]
    require(all(x is None or len(x) == size for x, size in zip(labels, (m, n), strict=True)))
    (row_schema, of_rows), (col_schema, of_cols) = map(read_side, sides)
    encoding = replace(read_encoding(document, (m, n)), sides=(of_rows, of_cols))
    types = tuple(map(read_type, document["types"]))
    wrapper = read_wrapper(own) if (own := document.get("wrapper")) else None
    inputs = Inputs(
        _read_entries(document["entries"], (m, n)),
        (SideInformation(m, schema=row_schema), SideInformation(n, schema=col_schema)),
        Axes((labels[0], labels[1]), document["frame"], types, wrapper),
        read_column(values),
        scales=("rows", "columns")[encoding.units.axis] if encoding.units else "shared",
        columns=encoding.columns,
        missing_values=None if values["missing"] is None else tuple(values["missing"].tolist()),
    )
    width = len(encoding.owners(n))
    method = _read_method(document["method"], width)
    predictor = read_predictor(document["estimate"], (m, width), method.evidence)
    has_entries = bool(document["entries"]["complete"])
    require(not has_entries or bool(method.evidence and method.evidence.is_complete))
    history = tuple(
        Record(int(number), int(iteration), objective, None if np.isnan(error) else error, step)
        for number, iteration, objective, error, step in run["history"].tolist()
    )
    rows, cols = (
        read_prior(x["prior"], predictor.model, axis, encoding.sides[axis].features)
        for axis, x in enumerate(sides)
    )
    solution = Solution(predictor, method, history, run["n_iter"], run["converged"])
    return State(
        solution,
        inputs,
        encoding,
        run["dtype"],
        run["seed"],
        priors=(rows, cols),
        mean_weight=float(values["mean_weight"]),
        has_entries=has_entries,
    )


def _read_entries(document: Document, shape: tuple[int, int]) -> Observations:
    rows, cols, values, weights = (document[x] for x in ("rows", "cols", "values", "weights"))
    values = np.broadcast_to(np.nan, len(rows)) if values is None else values
    for index, size in zip((rows, cols), shape, strict=True):
        checked(index, values.shape, np.int32, below=size)
    require(values.ndim == 1 and (weights is None or weights.shape == values.shape))
    if np.where(rows[1:] == rows[:-1], cols[1:] <= cols[:-1], rows[1:] < rows[:-1]).any():
        raise ValueError("its entries are out of order")
    return Observations(rows, cols, values, shape, weights)


def _write_method(options: Options) -> Document:
    return {
        "name": registry.solver_type(options).name,
        "options": options.settings(),
        "evidence": options.evidence and _write_evidence(options.evidence),
    }


def _read_method(document: Document, n_columns: int) -> Options:
    kinds = {kind.name: kind.options_type for kind in registry.SOLVERS}
    evidence = document["evidence"] and _read_evidence(document["evidence"], n_columns)
    return kinds[document["name"]](**document["options"]).carrying(evidence)


def _write_evidence(evidence: Evidence) -> Document:
    weights = evidence.weights
    return {
        "scores": {GAP_KINDS[kind]: x.scores for kind, x in evidence.calibrations.items()},
        "growth": {GAP_KINDS[kind]: x.growth for kind, x in evidence.calibrations.items()},
        "score_columns": {
            GAP_KINDS[kind]: x.columns for kind, x in evidence.calibrations.items() if x.n_columns
        },
        "latent": any(x.is_latent for x in evidence.calibrations.values()),
        "error": evidence.error,
        "scorecards": {
            GAP_KINDS[kind]: dict(zip(_SCORECARD, card, strict=True))
            for kind, card in evidence.scorecards.items()
        },
        "blended": evidence.is_blend,
        "members": [x if isinstance(x, str) else _write_method(x) for x in evidence.members],
        "weights": weights.table,
        "own_weights": {"side": SIDES[weights.axis], "positions": weights.lines},
        "complete": evidence.is_complete,
        "interpolated": evidence.interpolated,
        "fingerprint": evidence.fingerprint,
    }


def _read_evidence(document: Document, n_columns: int) -> Evidence:
    def by_kind(part: Document) -> dict[Gap, Any]:
        return {Gap(GAP_KINDS.index(name)): content for name, content in part.items()}

    members = tuple(
        x if isinstance(x, str) else _read_method(x, n_columns) for x in document["members"]
    )
    lines, scores = document["own_weights"]["positions"], by_kind(document["scores"])
    growths = by_kind(document.get("growth", {}))
    require(bool(scores) and all(x in REMEDIES for x in members if isinstance(x, str)))
    columns = {
        kind: checked(x, scores[kind].shape, np.int32, below=n_columns)
        for kind, x in by_kind(document["score_columns"]).items()
    }
    return Evidence(
        {
            kind: Calibration(
                checked(x, (len(x),)),
                columns.get(kind),
                bool(document["latent"]),
                float(growths.get(kind, 0)),
            )
            for kind, x in scores.items()
        },
        float(document["error"]),
        {
            kind: Scorecard(*(card[name] for name in _SCORECARD))
            for kind, card in by_kind(document["scorecards"]).items()
        },
        bool(document["blended"]),
        members,
        BlendWeights(
            checked(document["weights"], (1 + len(lines), len(GAP_KINDS), 1 + len(members))),
            SIDES.index(document["own_weights"]["side"]),
            checked(lines, (len(lines),), np.int64),
        ),
        bool(document["complete"]),
        (bool(document["interpolated"][0]), bool(document["interpolated"][1])),
        int(document["fingerprint"]),
    )
