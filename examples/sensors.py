"""Stations by time, with outages: the same frame back, filled, with intervals.

    python examples/sensors.py [readings.csv stations.csv]

readings.csv has a row per station and a column per time stamp. stations.csv has the columns
station, latitude and longitude. Or give aqi36.npz, which holds a graph in place of coordinates.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastgmc
from fastgmc import graphs

if len(sys.argv) == 2:
    file = np.load(sys.argv[1])
    readings = pd.Series(file["train_values"], [file["train_rows"], file["train_cols"]]).unstack()
    readings = readings.reindex(columns=range(file["shape"][1]))
    nearby = graphs.from_edges(file["row_graph_i"], file["row_graph_j"], file["row_graph_w"])
else:
    if len(sys.argv) == 3:
        readings, stations = (pd.read_csv(path, index_col=0) for path in sys.argv[1:])
        readings.columns = pd.to_datetime(readings.columns, format="ISO8601")
    else:
        rng, hours = np.random.default_rng(0), np.arange(500)
        stations = pd.DataFrame(
            rng.uniform([40, 116], [41, 117], (20, 2)),
            [f"S{k}" for k in range(20)],
            ["latitude", "longitude"],
        )
        waves = (
            60
            + 30 * np.sin(hours / 15 + stations.to_numpy() @ [[2], [1]])
            + rng.normal(0, 3, (20, 500))
        )
        waves[(rng.random((20, 25)) < 0.15).repeat(20, axis=1)] = np.nan
        readings = pd.DataFrame(
            waves, stations.index, pd.date_range("2024-01-01", periods=500, freq="h")
        )
    nearby = graphs.knn(stations[["latitude", "longitude"]], k=5, metric="haversine")

fit = fastgmc.complete(readings, nearby, graphs.path(readings.columns), value_range=(0, None))
filled = fit.filled()
print(filled.iloc[:3, :4])

times = readings.columns[:500]
station = readings[times].isna().sum(axis=1).idxmax()
low, high = fit.predict_interval(station, times)
_, ax = plt.subplots(figsize=(11, 3.5), layout="constrained")
ax.fill_between(
    times, low, high, where=readings.loc[station, times].isna(), alpha=0.3, label="90% interval"
)
ax.plot(filled.loc[station, times], label="filled")
ax.plot(readings.loc[station, times], "k", label="measured")
ax.set_title(f"Station {station}")
ax.legend()
ax.figure.savefig("sensors.png", dpi=80)
