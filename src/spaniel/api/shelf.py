"""Take one book from a crowded shelf, in simulation or with the user's own robot."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from spaniel.api.shelf_episode import TICK, new_task, play, telling
from spaniel.api.shelf_methods import load_segmenter, load_strategy, load_target
from spaniel.api.shelf_watch import ask_for_book, play_logged
from spaniel.errors import SpanielError
from spaniel.formats.documents import write_json
from spaniel.formats.images import write_image
from spaniel.formats.rgbd import write_rgbd
from spaniel.formats.run_folder import new_run_folder
from spaniel.geometry import Array
from spaniel.manipulation.shelf.events import Attempt, Event, Listener, Step
from spaniel.manipulation.shelf.grasps import Planner
from spaniel.manipulation.shelf.naming import ByPixel, Wanted
from spaniel.manipulation.shelf.task import ShelfTask, Strategy, retrieve
from spaniel.manipulation.shelf.workcell import Limits, Workcell
from spaniel.perception.segmenters import Segmenter
from spaniel.robot import Robot
from spaniel.robot.skill import perform
from spaniel.sim.bookcase import LOOKS
from spaniel.sim.shelf_world import ShelfScene, ShelfWorld
from spaniel.sim.toy_shelf import ToyShelf
from spaniel.view.shelf_film import Take, check_speed, film, frame_times
from spaniel.view.shelf_pictures import storyboard
from spaniel.view.video import check_video_path, write_video

if TYPE_CHECKING:
    from spaniel.view.page import Page

type Progress = Callable[[float, float], None]


def shelf(
    *,
    books: int = 12,
    look: str | None = None,
    layout: str = "front",
    arrangement: str = "closed",
    twins: int = 0,
    seed: int = 0,
    toy: bool = False,
    target: str | int | Path | Wanted | None = None,
    strategy: str | Strategy = "clearance",
    planner: str | Planner | None = None,
    segmenter: str | Segmenter | None = None,
    model: str | Path | None = None,
    video: str | Path | None = None,
    speed: float = 2.0,
    out: str | Path | None = None,
    page: "Page | None" = None,
    listeners: Sequence[Listener] = (),
    progress: Progress = lambda done, total: None,
) -> dict[str, Any]:
    """Simulate one retrieval under a referee. Returns the result, and leaves it in a run folder.

    The arguments are the options of `spaniel shelf`, and methods may also be given as functions. A video with
    no `look` goes on through the other looks, whose results are listed under `takes`.

    Args:
        target: by default the book that is clicked on the `page`, or without one the red book.
        listeners: functions that are called with each `Step`, and then with the `Attempt`.
        progress: called with the frames of the video that are done, and their total.
    """
    began = time.perf_counter()
    scene = ShelfScene(books, next(iter(LOOKS)) if look is None else look, layout, arrangement, seed, twins)
    segmenter = segmenter or ("blobs" if toy and model is None else "network")
    asking, target = target is None, "red" if target is None else target
    wanted, chosen = load_target(target), load_strategy(strategy, planner)
    segment = load_segmenter(segmenter, model, wanted)
    if asking and page is not None:
        wanted = ask_for_book(
            page, ToyShelf(scene, wanted) if toy else ShelfWorld(scene, wanted), wanted, segment
        )
        target = (
            f"{wanted.x:g},{wanted.y:g}" if isinstance(wanted, ByPixel) else getattr(wanted, "place", target)
        )
    world = ToyShelf(scene, wanted) if toy else ShelfWorld(scene, wanted)
    takes = []
    if video is not None:
        if not isinstance(world, ShelfWorld):
            raise SpanielError("The toy has no scene to film. Leave out --video or --toy.")
        check_speed(speed)
        check_video_path(Path(video))
        takes.append(Take(world, scene.look))
    folder = new_run_folder(None if out is None else Path(out), "shelf")
    names = {
        "target": target,
        "strategy": strategy,
        "planner": planner,
        "segmenter": segmenter,
        "model": model,
    }
    used = asdict(scene) | {"toy": toy} | {key: _name(value) for key, value in names.items()}
    (folder / "settings.yaml").write_text(yaml.safe_dump(used, sort_keys=False), encoding="utf-8")
    events: list[Event] = []
    task = new_task(world, wanted, segment, [events.append, *takes, *listeners])
    result = play_logged(world, task, chosen, folder, page)
    _save(folder, events)
    result |= {"wall_seconds": round(time.perf_counter() - began, 2), "folder": str(folder)}
    write_json(folder / "result.json", result)
    if video is not None and result["outcome"] not in ("stopped", "interrupted"):
        result |= {"video": str(video), "takes": []}
        for number, other in enumerate([] if look else list(LOOKS)[1:], 1):
            # A pixel names a book of one row only.
            row = replace(scene, look=other, seed=seed if isinstance(wanted, ByPixel) else seed + number)
            world = ShelfWorld(row, wanted)
            takes.append(Take(world, other))
            played = play(world, new_task(world, wanted, segment, [takes[-1], *listeners]), chosen)
            result["takes"].append({"look": other, "seed": row.seed, **played})
        write_video(Path(video), _counted(takes, speed, progress))
        write_json(folder / "result.json", result)
    return result


def take_book(
    robot: Robot,
    camera: str,
    workcell: Workcell,
    target: str | int | Path | Wanted = "red",
    *,
    strategy: str | Strategy = "clearance",
    planner: str | Planner | None = None,
    segmenter: str | Segmenter = "network",
    model: str | Path | None = None,
    limits: Limits | None = None,
    listeners: Sequence[Listener] = (),
) -> Attempt:
    """Take a book with your own robot, whose hand starts before the shelf where `camera` sees the whole row.

    The book is laid down if the workcell has a table, and is otherwise still held on return.
    """
    wanted = load_target(target)
    chosen, segment = load_strategy(strategy, planner), load_segmenter(segmenter, model, wanted)
    task = ShelfTask(
        robot, robot.camera(camera), workcell, wanted, segment, limits or Limits(), telling(listeners)
    )
    try:
        attempt = perform(retrieve(task, chosen), robot.clock, TICK)
        return perform(task.put_away(attempt), robot.clock, TICK)
    finally:
        robot.stop()


def _name(method: object) -> str | None:
    if method is None or isinstance(method, str | int | Path):
        return None if method is None else str(method)
    return getattr(method, "__qualname__", type(method).__name__)


def _save(folder: Path, events: Sequence[Event]) -> None:
    lines = [json.dumps(event.record()) + "\n" for event in events]
    (folder / "log.jsonl").write_text("".join(lines), encoding="utf-8")
    if steps := [event for event in events if isinstance(event, Step)]:
        write_rgbd(folder, steps[0].view.frame)
        write_image(folder / "steps.png", storyboard(steps))


def _counted(takes: Sequence[Take], speed: float, progress: Progress) -> Iterator[Array]:
    total = sum(map(len, frame_times(takes, speed)))
    for done, image in enumerate(film(takes, speed), 1):
        progress(done, total)
        yield image
