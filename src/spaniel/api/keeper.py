"""Keeps a running mission's folder up to date: its log, its checkpoints and at last its result."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spaniel.api.run import RESUMABLE, Run
from spaniel.formats.checkpoints import Checkpoints
from spaniel.formats.documents import write_json
from spaniel.formats.images import write_image
from spaniel.formats.log import LogWriter
from spaniel.formats.messages import End, Message, Note
from spaniel.formats.run_folder import LOG, Reserve
from spaniel.geometry import Array
from spaniel.mission.events import Delivered, Event, PickedUp, Read, Steered, Ticked
from spaniel.perception.detection import Detection
from spaniel.view.reporter import Reporter
from spaniel.view.top_down import draw_mission

if TYPE_CHECKING:
    from spaniel.view.page import Page

CHECKPOINT_SECONDS = 1.8
"""With the tick in which the next is written, a crash loses under 2 s."""


class Keeper:
    """A listener. If the disk refuses a write, it frees the reserve and stops the mission as "disk_full".

    Args:
        began: when this process took up the mission, by `time.perf_counter`.
        earlier: the log so far, if the mission is resumed.
    """

    def __init__(
        self,
        folder: Path,
        run: Run,
        began: float,
        page: "Page | None" = None,
        earlier: Sequence[Message] = (),
    ) -> None:
        self._folder, self._run, self._began, self._page = folder, run, began - run.earlier_wall_seconds, page
        self._checkpoints = Checkpoints(folder, durable=run.world is None)
        self._log = LogWriter(folder / LOG, earlier)
        self._reserve = Reserve(folder)
        self._saved_at, self._seconds = 0.0, 0.0
        self._problem: str | None = None
        self._reporter = Reporter(run.mission, self._send, page is not None, lambda: run.causes.telling)
        run.on_grasp_look = self._saw
        if page is not None:
            page.steer(run.steering, paced=run.world is not None)
            for message in earlier:
                page.show(message)
        self._reporter.start(folder.resolve().name, run.T_map_start)
        for text in run.resume_notes:
            self._send(Note(round(run.mission.elapsed, 3), "resumed", text))

    def play(self, ros: bool = False) -> dict[str, Any]:
        """Run the mission to its end, and return the result."""
        run = self._run
        with ExitStack() as stack:
            stack.enter_context(_stopping_on_signals(lambda: run.steering.stop("interrupted")))
            with ExitStack() as playing:
                playing.callback(self._attempt, self._log.close)
                playing.callback(self._reserve.release)
                if ros:
                    playing.enter_context(import_module("spaniel.api.ros").publishing(run))
                # First in line, so that nobody hears of a delivery that a crash could still take back.
                run.listen(self, first=True)
                self._save(both=True)
                result = run.play()
                self._reporter.catch_up()
                if run.mission.state.outcome in RESUMABLE:
                    self._save(both=True)
                result |= {"wall_seconds": self._wall_seconds(), "log_seconds": round(self._seconds, 3)}
                if self._problem:
                    result["reason"] = self._problem
                self._send(
                    End(round(run.mission.elapsed, 3), result["outcome"], result, run.causes.failures())
                )
            result = result | {"folder": str(self._folder)}
            self._attempt(
                lambda: draw_mission(run.mission, run.T_map_start, result).save(self._folder / "map.png")
            )
            self._attempt(lambda: write_json(self._folder / "result.json", result))
        return result | ({"reason": self._problem} if self._problem else {})

    def __call__(self, event: Event) -> None:
        began = time.thread_time()
        self._reporter(event)
        mission = self._run.mission
        if isinstance(event, Read):
            path = self._folder / f"bookcase-{event.number}.png"
            self._attempt(partial(write_image, path, event.picture))
        if isinstance(event, PickedUp | Delivered | Steered):
            self._save(both=True)
        elif isinstance(event, Ticked) and (
            mission.elapsed - self._saved_at > CHECKPOINT_SECONDS - 0.01 or mission.state.outcome
        ):
            self._save()
        self._seconds += time.thread_time() - began
        if self._page is not None and isinstance(event, Ticked):
            self._page.pace(mission.elapsed)

    def _saw(self, image: Array, found: Sequence[Detection]) -> None:
        began = time.thread_time()
        self._reporter.saw(image, found)
        self._seconds += time.thread_time() - began

    def _wall_seconds(self) -> float:
        return round(time.perf_counter() - self._began, 2)

    def _send(self, message: Message) -> None:
        self._log.add(message)
        if self._page is not None:
            self._page.show(message)

    def _save(self, both: bool = False) -> None:
        self._saved_at = self._run.mission.elapsed
        content = self._run.save() | {"wall_seconds": self._wall_seconds()}
        self._attempt(lambda: self._checkpoints.write(content, both))
        self._attempt(self._log.flush)

    def _attempt(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError as error:
            self._reserve.release()
            self._problem = f"Cannot write in {self._folder}: {error.strerror}. Make room, then resume."
            self._run.steering.stop("disk_full")


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or `kill` stops the mission between two ticks, and the second wherever it is."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: object) -> None:
        signal.signal(number, signal.default_int_handler)
        stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
