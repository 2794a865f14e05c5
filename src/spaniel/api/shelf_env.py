"""The simulated shelf as a Gymnasium environment, under the same limits and referee as every strategy."""

from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np

from spaniel.api.shelf_episode import TICK, TIME_LIMIT, conclude, new_task
from spaniel.api.shelf_methods import load_target
from spaniel.errors import MissingExtraError, SpanielError
from spaniel.geometry import Array
from spaniel.manipulation.shelf.events import Attempt
from spaniel.manipulation.shelf.moves import facing
from spaniel.manipulation.shelf.naming import Wanted
from spaniel.manipulation.shelf.task import ShelfTask
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.segmenters import colour_blobs
from spaniel.robot.skill import perform
from spaniel.robot.ur5e import Jaw
from spaniel.sim.optics import DEPTH_RANGE
from spaniel.sim.shelf_world import EYE, ShelfScene, ShelfWorld

try:
    import gymnasium
    from gymnasium.spaces import Box, Dict
except ImportError as error:
    raise MissingExtraError("The shelf environment", "gym") from error

OUT = -0.18
"""An episode ends when the fingertips hold something this far before the shelf."""
_LOW, _HIGH = (-0.25, -0.39, 0.02, -0.6, 0.0), (0.25, 0.39, 0.3, 0.6, Jaw.max_opening)
_SIZE = EYE.intrinsics.height, EYE.intrinsics.width

type Observation = dict[str, Array]


class ShelfEnv(gymnasium.Env[Observation, Array]):
    """One step sets the fingers' opening, moves their tips straight to a pose, and takes a new picture.

    An action is x, y and z in the deck frame, the roll about x, and the opening. A move stops at the force
    limit, and is not made if it would take the arm through anything. The reward is 1 for a clean retrieval,
    -1 for a wrong book, and otherwise 0.

    Args:
        target: a colour, a place, a pixel or a photograph.
        scene: the fields of `ShelfScene`. Its `seed` is the first episode's, unless `reset` is given one.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 2}  # type: ignore[misc]

    def __init__(
        self, target: str | int | Wanted = "red", render_mode: str | None = None, **scene: Any
    ) -> None:
        self.wanted, self.render_mode = load_target(target), render_mode
        self._scene, self._first_seed = ShelfScene(**scene), scene.get("seed")
        self.action_space = Box(np.array(_LOW, np.float32), np.array(_HIGH, np.float32))
        self.observation_space: Any = Dict(
            image=Box(0, 255, (*_SIZE, 3), np.uint8),
            depth=Box(0, 2 * DEPTH_RANGE, _SIZE),
            tips=Box(-2, 2, (5,)),
            force=Box(-1000, 1000, (3,)),
            holding=Box(0, 1, (1,)),
        )
        self._episode: tuple[ShelfWorld, ShelfTask] | None = None
        self._result: dict[str, Any] | None = None
        self._image: Array | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on the row that `spaniel shelf --seed` gives for the same seed."""
        seed, self._first_seed = self._first_seed if seed is None else seed, None
        super().reset(seed=seed)
        row = int(self.np_random.integers(2**31)) if seed is None else seed
        world = ShelfWorld(replace(self._scene, seed=row), self.wanted)
        task = new_task(world, self.wanted, colour_blobs)
        self._episode, self._result = (world, task), None
        return self._observe(perform(task.look(), task.robot.clock, TICK))

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        _, task = self._running()
        if self._result is not None:
            raise SpanielError("The episode is over. Call reset().")
        if np.shape(action) != (5,) or not np.isfinite(action).all():
            raise SpanielError(f"An action is five finite numbers: x, y, z, roll and opening. Got {action}.")
        *point, roll, opening = np.clip(action, _LOW, _HIGH).tolist()
        clock, gripper = task.robot.clock, task.robot.gripper
        state, move = gripper.state(), "arrived"
        if opening > state.opening + 0.001 or (opening < state.opening - 0.001 and not state.holding):
            perform(task.release(opening), clock, TICK)
        try:
            if not perform(task.reach(facing(np.array(point), roll)), clock, TICK):
                move = "stopped by force"
        except GaveUp as stop:
            move = str(stop)
        observation, info = self._observe(perform(task.glance(), clock, TICK))
        done = bool(gripper.state().holding and task.tips().position[0] < OUT)
        late, reward = not done and clock.now() > TIME_LIMIT, 0.0
        if done or late:
            info |= (result := self._end(Attempt("retrieved" if done else "timeout")))
            reward = float(result["retrieved"] and not result["disturbed"]) - float(result["wrong_book"])
        return observation, reward, done, late, info | {"move": move}

    def result(self) -> dict[str, Any]:
        """The referee's findings, with the keys of `spaniel shelf`. It ends an episode that is under way."""
        return self._result or self._end(Attempt("gave_up", "The agent stopped."))

    def render(self) -> Any:
        return self._image if self.render_mode == "rgb_array" else None

    def _running(self) -> tuple[ShelfWorld, ShelfTask]:
        if self._episode is None:
            raise SpanielError("No episode has begun. Call reset().")
        return self._episode

    def _end(self, attempt: Attempt) -> dict[str, Any]:
        self._result = conclude(*self._running(), attempt)
        return self._result

    def _observe(self, view: View) -> tuple[Observation, dict[str, Any]]:
        _, task = self._running()
        tips, state, sensor = task.tips(), task.robot.gripper.state(), task.robot.force_sensor
        assert sensor is not None and view.frame.depth is not None
        roll = np.arctan2(tips.rotation[2, 2], tips.rotation[1, 2])
        self._image = view.image
        observation = {
            "image": view.image,
            "depth": view.frame.depth,
            "tips": np.array([*tips.position, roll, state.opening], np.float32),
            "force": sensor.force().astype(np.float32),
            "holding": np.array([state.holding], np.float32),
        }
        pose = view.T_deck_camera
        matrix = np.vstack([np.column_stack([pose.rotation, pose.position]), (0, 0, 0, 1)])
        return observation, {"intrinsics": asdict(view.frame.intrinsics), "T_deck_camera": matrix}


gymnasium.register("spaniel/Shelf-v0", f"{__name__}:ShelfEnv")
