"""Plays episodes in processes of their own, on this computer or on a Dask cluster."""

import json
import multiprocessing
import os
import signal
import sys
from collections.abc import Generator, Mapping
from concurrent.futures import as_completed
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from pebble import ProcessPool

from spaniel.bench.suite import Episode, Outcome, Suite
from spaniel.errors import MissingExtraError, SpanielError
from spaniel.formats.ros_map import read_map, write_map

type Files = dict[str, dict[str, bytes]]
"""For each option of an episode that names a file or folder: the contents by name, the named one first."""
_CONNECT_SECONDS = 10


def play_here(module: str, episodes: Mapping[str, Episode], workers: int) -> Generator[tuple[str, Outcome]]:
    """Each key with its outcome, as they finish. A crashed or hung episode is a failure."""
    if not episodes:
        return
    context: Any = multiprocessing.get_context("spawn")
    pool = ProcessPool(min(workers, len(episodes)), initializer=_prepare_worker, context=context)
    try:
        keys = {
            pool.schedule(_play, [module, episode], timeout=episode.timeout): key
            for key, episode in episodes.items()
        }
        for future in as_completed(keys):
            key = keys[cast(Any, future)]
            if (error := future.exception()) is None:
                yield key, future.result()
            elif isinstance(error, TimeoutError):
                yield key, Outcome(False, error=f"hung: no result after {episodes[key].timeout:g} s")
            else:
                yield key, Outcome(False, error=f"crashed: {error}")
    finally:
        pool.stop()
        pool.join()


def play_on_cluster(
    module: str, episodes: Mapping[str, Episode], address: str
) -> Generator[tuple[str, Outcome]]:
    """The same, with each episode sent to a Dask worker together with its map, recording or model."""
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise MissingExtraError("--scheduler", "cluster") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpanielError(f'No Dask scheduler answers at "{address}": {error}') from error
    with client:
        packed: dict[tuple[str, str], Any] = {}
        keys = {}
        for key, episode in episodes.items():
            paths = {
                name: value for name, value in episode.options.items() if name in ("map", "folder", "model")
            }
            for item in paths.items():
                if item not in packed and Path(item[1]).exists():
                    # A task, unlike scattered data, is made again if its worker dies.
                    packed[item] = client.submit(dict, _packed(*item))
            files = {item[0]: packed[item] for item in paths.items() if item in packed}
            keys[client.submit(_play_sent, module, episode, files, pure=False)] = key
        for future in distributed.as_completed(keys, loop=client.loop):
            try:
                yield keys[future], future.result()
            except distributed.KilledWorker:
                yield (
                    keys[future],
                    Outcome(False, error="crashed: it took every worker that tried it with it"),
                )
            except Exception as error:
                raise SpanielError(
                    f"The cluster failed: {error!r}. Run the command again to go on."
                ) from error


def _packed(option: str, named: str) -> dict[str, bytes]:
    path = Path(named)
    if option == "map":
        with TemporaryDirectory() as scratch:
            write_map(Path(scratch) / "map.yaml", read_map(path))
            return {name: (Path(scratch) / name).read_bytes() for name in ("map.yaml", "map.png")}
    files = sorted(filter(Path.is_file, path.iterdir())) if option == "folder" else [path]
    return {file.name: file.read_bytes() for file in files}


def _play_sent(module: str, episode: Episode, files: Files) -> Outcome:
    """Runs on a Dask worker. A child process keeps a crash or a hang from the worker itself."""
    with TemporaryDirectory(prefix="spaniel-") as scratch:
        options = dict(episode.options)
        for option, contents in files.items():
            (folder := Path(scratch) / option).mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)
            options[option] = str(folder if option == "folder" else folder / next(iter(contents)))
        # Dask's workers are daemons, which may not have children unless they say otherwise.
        multiprocessing.current_process().daemon = False
        ((_, outcome),) = play_here(module, {"": replace(episode, options=options)}, 1)
        return outcome


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), 1)  # Standard output belongs to the report.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[name] = "1"


def _play(module: str, episode: Episode) -> Outcome:
    try:
        outcome = cast(Suite, import_module(module)).play(episode)
        json.dumps(asdict(outcome), allow_nan=False)
    except Exception as error:  # Described here, since not every exception survives pickling.
        return Outcome(False, error=f"{type(error).__name__}: {error}".splitlines()[0])
    return outcome
