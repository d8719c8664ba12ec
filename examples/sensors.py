"""Stations by time: fill their outages, add a station that measured nothing, and forecast.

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
        days = 30 * np.sin(hours * np.pi / 12 + stations.to_numpy() @ [[2], [1]])
        waves = 100 + days + rng.normal(size=500).cumsum() + rng.normal(0, 3, (20, 500))
        waves[(rng.random((20, 25)) < 0.15).repeat(20, axis=1)] = np.nan
        readings = pd.DataFrame(
            waves, stations.index, pd.date_range("2024-01-01", periods=500, freq="h")
        )
    nearby = graphs.knn(stations[["latitude", "longitude"]], k=5, metric="haversine")

# The graph still has the station that is dropped here, so it comes back as an empty row.
new_station, times = readings.index[-1], readings.columns
fit = fastgmc.complete(readings.drop(new_station), nearby, graphs.path(times))
print(fit.filled().iloc[:3, :4])
print(fit.summary())

ahead = pd.Index([times[-1] + k * (times[-1] - times[-2]) for k in range(1, 49)])
forecast = fit.fold_in(col_graph=graphs.path(times.append(ahead)))

_, axes = plt.subplots(3, figsize=(11, 8), layout="constrained")
gappiest = readings.iloc[:-1, :300].isna().sum(axis=1).idxmax()
fastgmc.plot.series(fit, gappiest, steps=slice(300), ax=axes[0]).set_title("Outages")
fastgmc.plot.series(fit, new_station, steps=slice(300), ax=axes[1]).set_title("A new station")
fastgmc.plot.series(forecast, gappiest, steps=slice(-200, None), ax=axes[2]).set_title("A forecast")
axes[0].figure.savefig("sensors.png", dpi=80)
