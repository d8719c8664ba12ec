"""The numerical parts of format version 2: models, the map of gaps, the blend and the priors."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fastgmc.linalg.coupling import Coupling
from fastgmc.methods.options import Evidence
from fastgmc.model.blend import Blend, Table
from fastgmc.model.factors import CellVariances, Embedding, Model
from fastgmc.model.features import FEATURE_BLOCKS
from fastgmc.model.gaps import GapMap
from fastgmc.model.likelihoods import LIKELIHOODS
from fastgmc.model.likelihoods.margins import Margins
from fastgmc.model.predictor import Predictor
from fastgmc.model.prior import NodePrior
from fastgmc.model.side_encoding import FeatureMap
from fastgmc.storage.archive import Document
from fastgmc.storage.checks import SIDES, checked, require
from fastgmc.storage.sides import read_attributes, read_timeline, write_attributes, write_timeline

GAP_KINDS = ("scattered", "run", "row", "column", "end", "new")  # in the order of their codes


def write_predictor(predictor: Predictor) -> Document:
    gaps, members = predictor.gaps, predictor.blend.members if predictor.blend else ()
    places, along = gaps.places or (None, None), gaps.run_steps
    return {
        "model": _write_model(predictor.model),
        "gaps": {
            name: {"kinds": gaps.node_kinds[axis], "places": places[axis]}
            for axis, name in enumerate(SIDES)
        }
        | {"runs": gaps.runs, "along": along and {"side": SIDES[along[0]], "steps": along[1]}},
        "correction": members[0].values if members and isinstance(members[0], Table) else None,
        "member_range": predictor.blend and np.array(predictor.blend.bounds),
        "members": [
            None if member is predictor.model else _write_model(member)
            for member in members
            if isinstance(member, Model)
        ],
    }


def read_predictor(
    document: Document, shape: tuple[int, int], evidence: Evidence | None
) -> Predictor:
    model, gaps = _read_model(document["model"], shape), _read_gaps(document["gaps"])
    fitted = len(gaps.node_kinds[0]), len(gaps.node_kinds[1])
    members = tuple(model if x is None else _read_model(x, fitted) for x in document["members"])
    require(model.scale is not None and fitted[0] <= shape[0] and fitted[1] <= shape[1])
    if document["correction"] is not None:
        return Predictor(model, gaps, Blend((Table(checked(document["correction"], fitted)),)))
    if not members:
        return Predictor(model, gaps)
    require(evidence is not None and len(members) == 1 + len(evidence.members))
    assert evidence
    low, high = document["member_range"].tolist()
    return Predictor(model, gaps, Blend(members, evidence.weights, (low, high)))


def write_prior(prior: NodePrior) -> Document:
    return {
        "features": [{"name": x.name, "parameters": x.parameters()} for x in prior.blocks],
        "coefficients": prior.coefficients,
        "covariance_root": prior.root,
        "graph": {"strength": prior.coupling.strength, "narrowing": prior.narrowing},
        "breadths": prior.breadths,
        "shares": prior.shares,
        "attributes": prior.attributes and write_attributes(prior.attributes),
        "timeline": prior.timeline and write_timeline(prior.timeline),
    }


def read_prior(
    document: Document, model: Model, axis: int, features: FeatureMap | None
) -> NodePrior:
    width, coefficients = 1 + model.rows.factors.shape[1], document["coefficients"]
    blocks = tuple(FEATURE_BLOCKS[x["name"]](**x["parameters"]) for x in document["features"])
    no_entries = sparse.csr_array((1, model.shape[1 - axis]), dtype=bool)
    n_features = sum(block.of_new(no_entries).shape[1] for block in blocks)
    attributes = None
    if features:
        sizes = len(features.centre), model.shape[axis], width
        attributes = read_attributes(document["attributes"], *sizes)
    return NodePrior(
        blocks,
        checked(coefficients, (n_features, width)),
        checked(document["covariance_root"], (width, width)),
        Coupling(float(document["graph"]["strength"])),
        checked(document["graph"]["narrowing"], (width,)),
        checked(document["breadths"], (model.shape[axis],)),
        {str(name): float(share) for name, share in document["shares"].items()},
        attributes,
        read_timeline(own, model.shape[axis], width) if (own := document.get("timeline")) else None,
    )


def _write_model(model: Model) -> Document:
    sides = {
        name: {
            "offsets": side.offsets,
            "factors": side.factors,
            "noise": side.noise,
            "variance": side.variance,
            "popularity": side.popularity,
        }
        for name, side in zip(SIDES, model.sides, strict=True)
    }
    likelihood = {"name": model.likelihood.name, "parameters": model.likelihood.parameters()}
    cells = model.cells and {
        "variances": model.cells.table,
        "stretches": model.cells.stretches,
        "prior": model.cells.prior,
    }
    return sides | {"likelihood": likelihood, "scale": model.scale, "cells": cells}


def _read_model(document: Document, shape: tuple[int, int]) -> Model:
    rank, sides = document["rows"]["factors"].shape[1], []
    for axis, (name, size) in enumerate(zip(SIDES, shape, strict=True)):
        part = document[name]
        offsets, noise, variance = (
            checked(part[x], (size,)) for x in ("offsets", "noise", "variance")
        )
        popularity = None if part["popularity"] is None else checked(part["popularity"], (size,))
        side = Embedding.of(axis, offsets, checked(part["factors"], (size, rank)))
        sides.append(replace(side, noise=noise, variance=variance, popularity=popularity))
    kind = ({Margins.name: Margins} | LIKELIHOODS)[document["likelihood"]["name"]]
    likelihood, n = kind.from_parameters(document["likelihood"]["parameters"]), shape[1]
    checked(likelihood.moments(np.zeros(n), np.ones(n))[0], (n,))  # its parameters must work
    cells = document["cells"] and CellVariances(
        checked(document["cells"]["variances"], shape),
        checked(document["cells"]["stretches"], (n,)),
        checked(document["cells"]["prior"], (1 + rank, 1 + rank)),
    )
    scale = None if document["scale"] is None else float(document["scale"])
    return Model(sides[0], sides[1], likelihood, scale, cells)


def _read_gaps(document: Document) -> GapMap:
    kinds, places, runs = [], [], document["runs"]
    for side in (document[name] for name in SIDES):
        size = len(side["kinds"])
        kinds.append(checked(side["kinds"], (max(size, 1),), np.uint8, below=len(GAP_KINDS)))
        if (place := side["places"]) is not None:
            places.append(checked(place, (len(place),), np.int32, below=size + 1))
    if runs is not None:
        checked(runs, (len(kinds[0]), -(-len(kinds[1]) // 8)), np.uint8)
    gaps = GapMap((kinds[0], kinds[1]), runs, (places[0], places[1]) if places else None)
    if runs is None or not (along := document.get("along")):
        return gaps
    axis, steps = SIDES.index(along["side"]), along["steps"]
    steps = checked(steps.astype(np.int64), (len(steps),), np.int64, below=len(kinds[axis]))
    return replace(gaps, run_steps=(axis, steps))
