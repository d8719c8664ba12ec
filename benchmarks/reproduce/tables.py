"""Our results beside those of the SGMC paper's Tables 1, 2 and 3."""

import re
from pathlib import Path

import numpy as np

from benchmarks.reproduce.experiments import LOWERED

PAPER = {
    ("synthetic_netflix", "Synthetic Netflix", 1): {
        "fm": 0.0064,
        "dmf": 0.215,
        "sgmc": 0.0021,
        "sgmc-z": 0.0036,
    },
    ("flixster", "Flixster", 1): {"dmf": 1.06, "sgmc": 0.900, "sgmc-z": 0.888},
    ("flixster_users", "Flixster, user graph only", 1): {"sgmc": 0.971, "sgmc-z": 0.957},
    ("douban", "Douban", 1): {"dmf": 0.732, "sgmc": 0.731, "sgmc-z": 0.733},
    ("ml100k", "ML-100K", 1): {"dmf": 0.922, "sgmc": 0.912, "sgmc-z": 0.913},
    ("ml1m", "ML-1M", 2): {"dmf": 0.843, "sgmc": 0.839},
    ("synthetic_ml100k", "Synthetic ML-100K", 3): {"dmf": 0.9147, "sgmc": 0.5006, "sgmc-z": 0.4777},
}


def write(results: dict[tuple, float], page: Path) -> None:
    """Replace the table between the page's two markers."""
    lines = ["| Table | Data | Method | Paper | fastgmc | Reproduced |", "|" + " --- |" * 6]
    for (name, title, table), row in PAPER.items():
        for method, paper in row.items():
            runs = [rmse for key, rmse in results.items() if key[:3] == ("table", name, method)]
            if not runs:
                continue
            ours = float(np.mean(runs))
            limit = 1.5 * paper if name.startswith("synthetic") else paper + 0.005
            lowered = LOWERED.get((name, method))
            label = method.upper() + (
                f", lowered to {lowered[0]} x {lowered[1]}" if lowered else ""
            )
            cells = (
                table,
                title,
                label,
                paper,
                f"{ours:.4f}",
                "yes" if ours <= limit else "**no**",
            )
            lines.append(f"| {' | '.join(map(str, cells))} |")
    block = "\n".join(["<!-- table -->", *lines, "<!-- end of table -->"])
    old = page.read_text() if page.exists() else "<!-- table --><!-- end of table -->\n"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(re.sub("<!-- table -->.*<!-- end of table -->", block, old, flags=re.DOTALL))
