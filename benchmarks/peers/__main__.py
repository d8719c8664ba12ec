"""Print the speed ratios as a Markdown table. Name some groups to run only those."""

import multiprocessing
import os
import sys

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
    from benchmarks.peers.report import HEADER, run_group

    if unknown := set(names) - set(GROUPS):
        raise SystemExit(f"Unknown groups {sorted(unknown)}. Choose from {list(GROUPS)}.")
    fastgmc.show_config()
    print(f"\n{HEADER}", flush=True)
    for name in names or [name for name in GROUPS if name != "gpu"]:
        # A process each, so that nothing a peer leaves behind can slow a later baseline.
        process = multiprocessing.get_context("spawn").Process(
            target=run_group, args=(GROUPS[name], name)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"The group {name} failed.")


if __name__ == "__main__":
    main(sys.argv[1:])
