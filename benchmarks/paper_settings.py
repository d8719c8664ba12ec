"""Table 5 of the SGMC paper: the settings behind each of its results."""

from fastgmc import SGMC

# resolution, skips, mu, rho, o, trained variables, learning rate. One weight stands for both sides.
_TABLE = {
    ("synthetic_netflix", "dmf"): (200, None, 0, 0, 0, "PCQ", 5e-5),
    ("synthetic_netflix", "fm"): (200, (1, 1), 0.4, 0, 0, "C", 5e-4),
    ("synthetic_netflix", "sgmc"): (20, None, 0.001, (0.1, 0), 0, "PC", 5e-3),
    ("synthetic_netflix", "sgmc-z"): (500, (3, 1), 0.4, 0.1, 0, "PC", 5e-5),
    ("flixster", "dmf"): (3000, None, 0, 0, 0, "PCQ", 1e-4),
    ("flixster", "sgmc"): (3000, None, 1e-4, 1e-4, 0, "PCQ", 1e-4),
    ("flixster", "sgmc-z"): (200, (2, 2), 0.0025, 0, 0, "PC", 5e-6),
    ("flixster_users", "sgmc"): (3000, None, (1e-4, 0), (1e-4, 0), 0, "PCQ", 5e-5),
    ("flixster_users", "sgmc-z"): (200, (20, 20), (0.0025, 0), (0.001, 0), 0, "PCQ", 5e-7),
    ("douban", "dmf"): (3000, None, 0, 0, 0, "PCQ", 6e-6),
    ("douban", "sgmc"): (2500, None, (0.001, 0), (0.001, 0), (0.001, 0), "PCQ", 2e-6),
    ("douban", "sgmc-z"): (1000, (50, 1000), (0.011, 0), (0.004, 0), (0.001, 0), "PCQ", 2e-6),
    ("ml100k", "dmf"): (2000, None, 0, 0, 0, "PCQ", 5e-5),
    ("ml100k", "sgmc"): (4000, None, 3e-4, 1e-4, 0, "PCQ", 5e-5),
    ("ml100k", "sgmc-z"): (3200, (30, 35), 0.03, 0.2, 0.09, "PCQ", 3e-7),
    ("ml1m", "dmf"): (7000, None, 0, 0, 0, "PCQ", 1e-5),
    ("ml1m", "sgmc"): (7000, None, 1e-4, 0, 0, "PC", 8e-5),
    ("synthetic_ml100k", "dmf"): (8000, None, 0, 0, 0, "PCQ", 9e-5),
    ("synthetic_ml100k", "sgmc"): (600, None, 0.001, 0.009, 0, "PCQ", 2e-5),
    ("synthetic_ml100k", "sgmc-z"): (500, (3, 1), 0.001, 0.009, 0, "PC", 5e-6),
}
_COLUMNS = (
    "resolution",
    "zoomout",
    "dirichlet",
    "diagonalization",
    "orthogonality",
    "train",
    "learning_rate",
)

TABLE_5 = {
    (data, method): SGMC(
        **dict(zip(_COLUMNS, row, strict=True)),
        optimizer="gd",
        standardize=False,
        use_graphs=method != "dmf",
    )
    for (data, method), row in _TABLE.items()
}
