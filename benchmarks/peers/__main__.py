"""Print the speed ratios as a Markdown table. Name some groups to run only those."""

import os
import sys
from importlib import import_module

GROUPS = {
    "kernel": "sgmc",
    "steps": "sgmc",
    "small_step": "sgmc",
    "zoomout": "sgmc",
    "evaluations": "sgmc",
    "whole_call": "sgmc",
    "admm": "gmc",
    "libraries": "bayes",
    "intake": "pipelines",
    "ranking": "pipelines",
    "scale": "scale",
    "spectrum": "scale",
    "spectrum_share": "scale",
    "cold_start": "scale",
    "cluster": "scale",
    "gpu": "gpu",
}


def main(names: list[str]) -> None:
    # These pin OpenBLAS to a slower kernel, and it reads them when NumPy is first imported.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    import fastgmc
    from benchmarks.peers.report import HEADER

    if unknown := set(names) - set(GROUPS):
        raise SystemExit(f"Unknown groups {sorted(unknown)}. Choose from {list(GROUPS)}.")
    fastgmc.show_config()
    print(f"\n{HEADER}")
    for name in names or [name for name in GROUPS if name != "gpu"]:
        for row in getattr(import_module(f"benchmarks.peers.{GROUPS[name]}"), name)():
            print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
