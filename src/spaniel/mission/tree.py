"""The behaviour tree's parts: guards, and leaves that run skills."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Selector
from py_trees.composites import Sequence as InOrder

from spaniel.robot import Robot
from spaniel.robot.skill import Skill


class SetbackError(Exception):
    """A step cannot go on, for an everyday reason."""


@dataclass(frozen=True)
class Branch:
    """One thing that the robot may be doing."""

    name: str
    guard: str
    applies: Callable[[], bool]
    skill: Callable[[], Skill[None]]
    failed: Callable[[str], None]
    """Told the cause when the skill raises or hangs."""
    seconds: float = 1200.0
    """The longest that the skill may run."""
    stall_seconds: float = 45.0
    """It hangs if the robot stays this long within a metre of one place."""


class Stage:
    """Runs one skill at a time.

    A selector starts the new branch before it stops the old one, whose last act is to halt the robot.
    So the stage itself closes the old skill first.
    """

    def __init__(self, robot: Robot, raised: Callable[[Branch, Exception], None]) -> None:
        self._robot, self._raised = robot, raised
        self.branch: Branch | None = None
        self._skill: Skill[None] | None = None
        self._deadline = self._moved = 0.0
        self._place = (math.inf, math.inf)
        self._failed = -math.inf

    def advance(self, branch: Branch) -> Status:
        now = self._robot.clock.now()
        if now == self._failed:  # The mission chooses afresh before another step starts.
            return Status.FAILURE
        try:
            if self.branch is not branch or self._skill is None:
                self.clear()
                self.branch, self._deadline, self._moved = branch, now + branch.seconds, now
                self._skill = branch.skill()
            x, y, _ = self._robot.arm.state().T_world_body.position.tolist()
            if math.dist((x, y), self._place) > 1.0:
                self._place, self._moved = (x, y), now
            if now > min(self._deadline, self._moved + branch.stall_seconds):
                raise TimeoutError("it hung")
            next(self._skill)
        except StopIteration:
            self.clear()
            return Status.SUCCESS
        except Exception as error:
            self.clear()
            self._robot.arm.stop()
            self._failed = now
            self._raised(branch, error)
            branch.failed(str(error) or type(error).__name__)
            return Status.FAILURE
        return Status.RUNNING

    def clear(self) -> None:
        skill, self._skill, self.branch = self._skill, None, None
        if skill is not None:
            skill.close()


class _Guard(Behaviour):
    def __init__(self, branch: Branch) -> None:
        super().__init__(branch.guard)
        self._applies = branch.applies

    def update(self) -> Status:
        return Status.SUCCESS if self._applies() else Status.FAILURE


class _Leaf(Behaviour):
    def __init__(self, branch: Branch, stage: Stage) -> None:
        super().__init__(branch.name)
        self._branch, self._stage = branch, stage

    def update(self) -> Status:
        return self._stage.advance(self._branch)

    def terminate(self, new_status: Status) -> None:
        if self._stage.branch is self._branch:
            self._stage.clear()


def by_priority(branches: Sequence[Branch], stage: Stage) -> Behaviour:
    """A tree that runs, on each tick, the first branch that applies."""
    children: list[Behaviour] = [
        InOrder(branch.name, False, [_Guard(branch), _Leaf(branch, stage)]) for branch in branches
    ]
    return Selector("mission", False, children)
