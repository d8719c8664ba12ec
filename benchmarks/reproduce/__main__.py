"""Run the papers' experiments, and write their tables and figures.

Each result is saved as it arrives, so an interrupted run carries on where it stopped.
"""

import argparse
import json
import os
import time
from pathlib import Path

from tqdm import tqdm

from benchmarks.reproduce import figures, tables
from benchmarks.reproduce.experiments import Sources, experiments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("FASTGMC_DATA") or None)
    parser.add_argument("--cache", type=Path, default=Path("build/reproduce"))
    parser.add_argument("--docs", type=Path, default=Path("docs"))
    parser.add_argument("--only", help="run just the experiments whose name starts with this")
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    sources = Sources(args.data)
    files = {
        experiment: args.cache / f"{'_'.join(map(str, experiment.key))}.json"
        for experiment in experiments(sources)
    }
    waiting = [
        e
        for e, file in files.items()
        if not file.exists() and file.name.startswith(args.only or "")
    ]
    with tqdm(waiting, total=len(files), initial=len(files) - len(waiting), unit="fit") as bar:
        for experiment in bar:
            file, start = files[experiment], time.perf_counter()
            bar.set_postfix_str(file.stem)
            result = {"rmse": experiment.run(sources), "seconds": time.perf_counter() - start}
            file.with_suffix(".part").write_text(json.dumps(result))
            file.with_suffix(".part").replace(file)

    if all(file.exists() for file in files.values()):
        results = {e.key: json.loads(file.read_text())["rmse"] for e, file in files.items()}
        tables.write(results, args.docs / "papers.md")
        figures.write(results, sources, args.docs / "figures")
        print(f"Wrote {args.docs / 'papers.md'} and {args.docs / 'figures'}")


main()
