"""One refereed episode at a simulated shelf."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Protocol

from spaniel.manipulation.shelf.events import Attempt, Event, Listener
from spaniel.manipulation.shelf.naming import Wanted
from spaniel.manipulation.shelf.task import ShelfTask, Strategy, retrieve
from spaniel.manipulation.shelf.workcell import GaveUp, Workcell
from spaniel.perception.segmenters import Segmenter
from spaniel.robot import Robot
from spaniel.robot.skill import Skill, pause, perform
from spaniel.sim.shelf_referee import HOLD_SECONDS, Verdict

TICK = 0.1
TIME_LIMIT = 120.0
"""Robot seconds after which a strategy is stopped."""


class World(Protocol):
    @property
    def robot(self) -> Robot: ...

    @property
    def workcell(self) -> Workcell: ...

    def verdict(self) -> Verdict: ...


def telling(listeners: Sequence[Listener]) -> Listener:
    def tell(event: Event) -> None:
        for listener in listeners:
            listener(event)

    return tell


def new_task(
    world: World, wanted: Wanted, segment: Segmenter, listeners: Sequence[Listener] = ()
) -> ShelfTask:
    camera = world.robot.camera("eye")
    return ShelfTask(world.robot, camera, world.workcell, wanted, segment, listener=telling(listeners))


def play(world: World, task: ShelfTask, strategy: Strategy) -> dict[str, Any]:
    """Run a strategy, lay the book down, and return the referee's findings."""

    def limited(task: ShelfTask) -> Skill[None]:
        end, skill = task.robot.clock.now() + TIME_LIMIT, strategy(task)
        for _ in skill:
            if task.robot.clock.now() > end:
                skill.close()
                raise GaveUp("timeout", f"The strategy was stopped after {TIME_LIMIT:g} s.")
            yield

    return conclude(world, task, perform(retrieve(task, limited), task.robot.clock, TICK))


def conclude(world: World, task: ShelfTask, attempt: Attempt) -> dict[str, Any]:
    """Hold still for the referee, who may overrule the robot's own account, and lay a held book down."""
    clock = task.robot.clock
    perform(pause(clock, HOLD_SECONDS), clock, TICK)
    verdict = world.verdict()
    if verdict.wrong_book:
        attempt = Attempt("wrong_book", "The robot took another book than the designated one.")
    elif attempt.outcome == "retrieved" and not verdict.retrieved:
        attempt = Attempt("dropped", "The book was not held clear of the shelf for a second.")
    attempt = perform(task.put_away(attempt), clock, TICK)
    return {**asdict(attempt), **asdict(world.verdict()), "pushes": task.pushes}
