"""What was learned of a side's graphs and features, in format version 2. It holds neither."""

from dataclasses import replace

import numpy as np

from fastgmc.core.clock import Clock, Cycle
from fastgmc.core.features import FeatureSchema
from fastgmc.linalg.harmonics import Profile
from fastgmc.model.attributes import Attributes
from fastgmc.model.cycles import Rhythm
from fastgmc.model.prior import AttributePrior
from fastgmc.model.side_encoding import FeatureMap, SideEncoding
from fastgmc.model.timeline import Timeline
from fastgmc.storage.archive import Document
from fastgmc.storage.checks import checked, require
from fastgmc.storage.columns import read_type, write_type
from fastgmc.storage.labels import read_labels, write_labels


def write_side(schema: FeatureSchema | None, encoding: SideEncoding) -> Document:
    mapping = encoding.features
    return {
        "graphs": {
            "weights": encoding.graph_weights,
            "units": encoding.graph_units,
            "whole": encoding.are_whole,
        },
        "cycles": {
            "periods": np.array([cycle.period for cycle in encoding.rhythm.cycles], float),
            "shares": np.array([cycle.share for cycle in encoding.rhythm.cycles], float),
            "local": encoding.rhythm.is_local,
        },
        "schema": schema
        and {
            "header": schema.header and write_labels(schema.header),
            "types": [write_type(own) for own in schema.types],
            "centres": schema.centres,
            "spreads": schema.spreads,
            "gaps": schema.has_gaps,
        },
        "reduction": mapping
        and {
            "picked": mapping.picked,
            "others": mapping.others,
            "axes": mapping.axes,
            "centre": mapping.centre,
            "groups": mapping.owners,
            "relevance": mapping.relevance,
        },
    }


def read_side(document: Document) -> tuple[FeatureSchema | None, SideEncoding]:
    encoding = SideEncoding()
    if graphs := document.get("graphs"):
        weights, units = (checked(graphs[x], (len(graphs["whole"]),)) for x in ("weights", "units"))
        encoding = SideEncoding(weights, units, tuple(map(bool, graphs["whole"])))
    if own := document.get("cycles"):
        periods, shares = (checked(own[x], (len(own["periods"]),)) for x in ("periods", "shares"))
        cycles = tuple(map(Cycle, periods.tolist(), shares.tolist()))
        encoding = replace(encoding, rhythm=Rhythm(cycles, bool(own["local"])))
    schema = _read_schema(document["schema"]) if document.get("schema") else None
    if not (schema and (own := document["reduction"])):
        return schema, encoding
    d, k, n_picked = len(schema.owners), len(own["centre"]), len(own["picked"])
    mapping = FeatureMap(
        checked(own["picked"], (n_picked,), np.int64, below=d),
        checked(own["others"], (len(own["axes"]),), np.int64, below=d),
        checked(own["axes"], (len(own["axes"]), k - n_picked), np.float32),
        checked(own["centre"], (k,), np.float32),
        checked(own["groups"], (k,), np.int64),
        checked(own["relevance"], (k,)),
    )
    return schema, replace(encoding, features=mapping)


def write_attributes(prior: AttributePrior) -> Document:
    regressors = prior.regressors
    return {
        "order": regressors.order,
        "frequencies": regressors.frequencies,
        "phases": regressors.phases,
        "centre": regressors.centre,
        "sizes": regressors.sizes,
        "groups": regressors.group_sizes,
        "own": prior.own,
        "nearby": prior.nearby,
        "narrowing": prior.narrowing,
        "presence": prior.presence,
    }


def read_attributes(document: Document, k: int, n_nodes: int, width: int) -> AttributePrior:
    """For k features, and nodes that are points of this width."""
    n_waves = len(document["phases"])
    regressors = Attributes(
        checked(document["order"], (k,), np.int64, below=k),
        checked(document["frequencies"], (k, n_waves), np.float32),
        checked(document["phases"], (n_waves,), np.float32),
        checked(document["centre"], (k + n_waves,), np.float32),
        checked(document["sizes"], (k + n_waves,), np.float32),
        document["groups"],
    )
    return AttributePrior(
        regressors,
        checked(document["own"], (k + n_waves, width)),
        checked(document["nearby"], (k + n_waves, width)),
        checked(document["narrowing"], (width,)),
        checked(document["presence"], (n_nodes,)),
    )


def write_timeline(timeline: Timeline) -> Document:
    clock = timeline.clock
    return {
        "times": clock.times,
        "link": clock.link,
        "tick": None if np.isnan(clock.tick) else clock.tick,
        "informed": timeline.is_informed,
        "profiles": [
            {"period": x.period, "coefficients": x.coefficients} for x in timeline.profiles
        ],
        "slopes": timeline.slopes,
        "spans": timeline.spans,
        "persistence": timeline.persistence,
        "variances": timeline.variances,
    }


def read_timeline(document: Document, n_nodes: int, width: int) -> Timeline:
    """For nodes that are points of this width."""
    times, n_spans = document["times"], len(document["spans"])
    checked(np.nan_to_num(times), (n_nodes,))
    clock = Clock(times, link=float(document["link"]), tick=float(document["tick"] or np.nan))
    profiles = tuple(
        Profile(float(x["period"]), checked(x["coefficients"], (len(x["coefficients"]) | 1, width)))
        for x in document["profiles"]
    )
    return Timeline(
        clock,
        checked(document["informed"], (n_nodes,), bool),
        profiles,
        checked(document["slopes"], (width,)),
        checked(document["spans"], (n_spans,)),
        checked(document["persistence"], (n_spans, width)),
        checked(document["variances"], (width,)),
    )


def _read_schema(document: Document) -> FeatureSchema:
    header, d = document["header"] and read_labels(document["header"]), len(document["centres"])
    types = tuple(map(read_type, document["types"]))
    require(len(types) == len(header or ()) and len(types) in (0, d))
    centres, spreads = (checked(document[x], (d,)) for x in ("centres", "spreads"))
    return FeatureSchema(header, types, centres, spreads, checked(document["gaps"], (d,), bool))
