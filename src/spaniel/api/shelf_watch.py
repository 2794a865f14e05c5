"""A shelf episode that is logged, and perhaps watched and steered on a page."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spaniel.api.shelf_episode import TICK, World, new_task, play, telling
from spaniel.formats import messages
from spaniel.formats.log import LogWriter
from spaniel.formats.messages import Message, Note
from spaniel.formats.run_folder import LOG
from spaniel.manipulation.shelf.events import Event, Step
from spaniel.manipulation.shelf.naming import ByPixel, ByPlace, Wanted
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.task import ShelfTask, Strategy
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.segmenters import Segmenter
from spaniel.robot.skill import perform
from spaniel.sim.toy_shelf import ToyShelf
from spaniel.view.shelf_pictures import caption, draw_step
from spaniel.view.switch import Switch
from spaniel.view.to_messages import book, picture

if TYPE_CHECKING:
    from spaniel.view.page import Page

_TINTS = np.array([(51, 12, 36), (6, 36, 51), (48, 42, 0), (24, 12, 51), (0, 48, 30)], np.uint8)
_UNWATCHED_SECONDS = 15.0
"""How long a choice is waited for while no browser has the page open."""


class _StoppedError(Exception):
    pass


class _Reporter:
    """A listener that puts a retrieval into messages. Places are in the deck frame."""

    def __init__(self, world: World, sink: Callable[[Message], None], title: str) -> None:
        self._robot, self._sink, self._began = world.robot, sink, world.robot.clock.now()
        self._T_deck_world = world.workcell.deck.T_world_deck.inverse()
        self._row: Sequence[Spine] = ()
        self._step = "look"
        sink(messages.Start(0.0, "shelf", title, deck=world.workcell.deck.corners().round(4).tolist()))

    def now(self) -> float:
        return round(self._robot.clock.now() - self._began, 3)

    def pose(self) -> None:
        """From the wrist on, since the rest of the arm would hide the books."""
        state, arm = self._robot.arm.state(), self._robot.arm
        tips = state.T_world_hand.apply([self._robot.gripper.shape.reach, 0, 0])
        links = np.vstack([state.T_world_body.apply(arm.kinematics.skeleton(state.joints))[-2:], tips])
        self._sink(
            messages.RobotPose(self.now(), self._step, self._T_deck_world.apply(links).round(4).tolist())
        )

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Step):
            self._step = "put away" if event.outcome == "retrieved" else event.outcome
            return self._sink(
                Note(self.now(), "setback" if event.reason else "picked_up", event.reason or "Took the book")
            )
        self._row, self._step, move, target = (
            event.spines or self._row,
            caption(event),
            event.move,
            event.target,
        )
        others = [
            one
            for one in self._row
            if target is None or not target.covers(one.point((one.bottom + one.top) / 2))
        ]
        books = [book(one, False) for one in others] + ([book(target, True)] if target else [])
        arrows = []
        if move is not None:
            stroke = move.T_deck_tips.position - move.start
            tips = move.touches or [move.T_deck_tips.position]
            arrows = np.round([(tip - stroke, tip) for tip in tips], 4).tolist()
            self._sink(Note(self.now(), "move", f"Next: {self._step}"))
        self._sink(messages.Shelf(self.now(), books, self._step if move else "", arrows))
        image = draw_step(event, captioned=False)
        for number, mask in enumerate(event.masks):
            image[mask] = image[mask] - image[mask] // 5 + _TINTS[number % len(_TINTS)]
        self._sink(picture(self.now(), event.view.frame.camera, image, side=640))


class _WatchedClock:
    def __init__(self, task: ShelfTask, after_sleep: Callable[[], None]) -> None:
        self._clock, self._after_sleep = task.robot.clock, after_sleep

    def now(self) -> float:
        return self._clock.now()

    def sleep(self, seconds: float) -> None:
        self._clock.sleep(seconds)
        self._after_sleep()


def play_logged(
    world: World, task: ShelfTask, strategy: Strategy, folder: Path, page: "Page | None"
) -> dict[str, Any]:
    """`play`, into the folder's log and onto the page."""
    switch, listener = Switch(), task.listener
    with closing(LogWriter(folder / LOG)) as log:

        def send(message: Message) -> None:
            log.add(message)
            if isinstance(message, messages.Picture):
                log.flush()
            if page is not None:
                page.show(message)

        def tick() -> None:
            reporter.pose()
            if page is not None:
                page.pace(reporter.now())
                switch.wait()
            if switch.stopped:
                raise _StoppedError

        reporter = _Reporter(world, send, folder.resolve().name)
        task.listener = telling([listener, reporter])
        task.robot = replace(task.robot, clock=_WatchedClock(task, tick))
        if page is not None:
            page.steer(switch, paced=True)
        try:
            result = play(world, task, strategy)
        except (_StoppedError, KeyboardInterrupt) as stop:
            world.robot.stop()
            outcome = "stopped" if isinstance(stop, _StoppedError) else "interrupted"
            result = {"outcome": outcome, "reason": "", **asdict(world.verdict()), "pushes": task.pushes}
        send(messages.End(reporter.now(), result["outcome"], result))
    return result


def ask_for_book(page: "Page", world: World, wanted: Wanted, segment: Segmenter) -> Wanted:
    """Show the row, and wait for a click on a spine. If nobody is watching, the book is `wanted`."""
    steps: list[Event] = []
    task, clicks = new_task(world, wanted, segment, [steps.append]), list[int]()
    with suppress(GaveUp):
        view = perform(task.look(), task.robot.clock, TICK)
        task.find(view, segment(view.image))
    if not steps or not isinstance(step := steps[0], Step) or not step.spines:
        return wanted
    _Reporter(world, page.show, "shelf")(step)
    page.on_book = clicks.append
    page.hint("Click a book in the scene to take it.")
    watched_at = time.monotonic()
    while not clicks and time.monotonic() - watched_at < _UNWATCHED_SECONDS:
        watched_at = time.monotonic() if page.watched else watched_at
        time.sleep(0.05)
    page.hint("")
    if not clicks:
        return wanted
    if isinstance(world, ToyShelf):
        return ByPlace(clicks[0] + 1)
    x, y = step.view.pixels(step.spines[clicks[0]].corners()).mean(axis=0).round().tolist()
    return ByPixel(x, y)
