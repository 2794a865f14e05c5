"""`spaniel bench`."""

import sys
from pathlib import Path

from spaniel.cli.output import JsonFlag, print_json, print_table


def bench(
    suite: str,
    /,
    *,
    episodes: int | None = None,
    seed: int = 0,
    cases: str = "",
    methods: str = "",
    data: Path = Path("../shared/data"),
    workers: int | None = None,
    scheduler: str | None = None,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Measure Spaniel beside the reference methods.

    Example: `spaniel bench mission --episodes 3`. Run the same command again to go on after an interruption.

    Args:
        suite: mission, search, grasp, faults, errand, detect, photos, locate, shelf, spines, resume, spot,
            soak, scale or all.
        episodes: Episodes for each case and method.
        seed: The first episode's seed.
        cases: Only these cases, separated by commas.
        methods: These methods, separated by commas; your own as module:callable.
        data: The folder that holds maps, sequences and photos.
        workers: Processes to use; by default one for each core.
        scheduler: The address of a Dask scheduler, whose workers then play the episodes.
        out: The folder for the episodes and the report.
    """
    from spaniel.bench import runner
    from spaniel.bench.report import as_text
    from spaniel.bench.suite import Request
    from spaniel.view.progress import progress_bar

    request = Request(episodes, seed, _names(cases), _names(methods), data)
    with progress_bar(f"bench {suite}") as progress:
        report = runner.bench(suite, request, out, workers, progress, scheduler)
    for failure in report["errors"]:
        print("{case}, {method}, seed {seed}: {error}".format(**failure), file=sys.stderr)
    if json:
        print_json(report)
    else:
        header = list(dict.fromkeys(key for row in report["rows"] for key in row))
        print_table(header, ([row.get(key) for key in header] for row in report["rows"]))
        for name, value in report["summary"].items():
            print(f"{name}: {as_text(value)}")
        print(
            f"{'Saved' if report['complete'] else 'Interrupted; run it again to go on'} in {report['folder']}"
        )
    return 0 if report["complete"] else 1


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
