"""The migration from format version 1, which named that release's classes and their fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.model.prior import UNLINKED
from fastgmc.model.prior_fit import learn_prior
from fastgmc.serving.state import State
from fastgmc.storage import schema
from fastgmc.storage.archive import Document

USUAL_NEIGHBOURS = 10  # version 1 had one pull of the graph for all nodes


def read_state(document: Document) -> State:
    """Its features for fold-in made a first entry harmful, so those are learned again."""
    state, host = schema.read_state(upgraded(document)), host_backend(1)
    assert state.priors
    if not state.has_entries:
        return state
    with host.running():
        rows, cols = (
            replace(
                learn_prior(host, state.model, state.entries, axis, state.inputs.sides[axis]),
                coupling=saved.coupling,
                narrowing=saved.narrowing,
            )
            for axis, saved in enumerate(state.priors)
        )
    return replace(state, priors=(rows, cols))


def upgraded(document: Document) -> Document:
    """The same fit as a document of version 2."""
    state = document["state"]["State"]
    fit, inputs = state["fit"]["Fit"], state["inputs"]["Inputs"]
    entries, axes = inputs["data"]["Observations"], inputs["axes"]["Axes"]
    model, shape = fit["model"]["Model"], entries["shape"]
    spread, (link, parameters) = model["spread"]["Spread"], _tagged(model["link"] or {"Normal": {}})
    (method, options), markers = _tagged(fit["method"]), inputs["missing_values"]

    sides, embeddings, gaps = {}, {}, {}
    for axis, (name, short, factors) in enumerate(
        (("rows", "row", "left"), ("cols", "col", "right"))
    ):
        size = len(model[factors])
        labels, prior = axes["labels"][axis], state["priors"][axis]["RowPrior"]
        sides[name] = {"labels": labels and labels["Labels"], "prior": _prior(prior, size)}
        embeddings[name] = {
            "offsets": model[f"{short}_offsets"],
            "factors": model[factors],
            "noise": spread[f"{short}_noise"],
            "variance": spread[f"{short}_doubt"],
            "popularity": None,
        }
        gaps[name] = {"kinds": np.zeros(size, np.uint8), "places": None}
    likelihood, levels = {"name": link, "parameters": parameters}, inputs["levels"]
    evidence = fit["calibration"] and _evidence(fit["calibration"]["Calibration"], spread["scale"])
    return sides | {
        "shape": shape,
        "frame": axes["library"],
        "types": [],
        "columns": None,
        "units": None,
        "values": {
            # Not "binary", whose intervals reach to the two values, as version 1's did not.
            "kind": "real" if levels is None else "ordinal",
            "range": np.array(inputs["value_range"], float),
            "levels": levels,
            "missing": None if markers is None else np.array(markers, float),
            "mean_weight": state["mean_weight"],
        },
        "entries": entries
        | {
            "values": entries["values"] if len(entries["values"]) else None,
            "complete": state.get("has_entries", True),
        },
        "estimate": {
            "model": embeddings
            | {"likelihood": likelihood, "scale": spread["scale"], "cells": None},
            "gaps": gaps | {"runs": None},
            "correction": None,
            "members": [],
        },
        "method": {"name": method, "options": options, "evidence": evidence},
        "run": {name: fit[name] for name in ("n_iter", "converged")}
        | {"history": document["history"], "dtype": state["dtype"], "seed": state["seed"]},
    }


def _tagged(item: Document) -> tuple[str, Any]:
    ((tag, content),) = item.items()
    return tag.lower(), content


def _prior(prior: Document, size: int) -> Document:
    root, pull = prior["root"], min(prior["pull"], 1 - 1e-9)
    left = np.sum(prior["linked_root"] ** 2) / max(np.sum(root**2), 1e-300)
    return {
        "features": [],
        "coefficients": np.empty((0, len(root))),
        "covariance_root": root,
        "graph": {
            "strength": pull / (1 - pull) / USUAL_NEIGHBOURS,
            "narrowing": np.full(len(root), np.clip(left, 1 / UNLINKED, 1)),
        },
        "breadths": np.full(size, UNLINKED),
        "shares": {},
    }


def _evidence(calibration: Document, error: float) -> Document:
    """One calibration served every cell."""
    return {
        "scores": {"scattered": calibration["scores"]},
        "score_columns": {},
        "latent": False,
        "error": error,
        "scorecards": {},
        "blended": False,
        "members": [],
        "weights": np.ones((1, 6, 1)),
        "own_weights": {"side": "rows", "positions": np.empty(0, np.int64)},
        "complete": True,
        "interpolated": [False, False],
        "fingerprint": -1,
    }
