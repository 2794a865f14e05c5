"""Scores a mission from the physics state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from spaniel.geometry import Array, Pose
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.place import ZONE
from spaniel.mission.events import Event, Looked, PickedUp, Read, Steered
from spaniel.navigation.sight import MOST_BLUR, in_view, sight_range
from spaniel.robot import Frame
from spaniel.robot.spot import FOOTPRINT
from spaniel.sim.physics import body_pose
from spaniel.sim.rooms import BLOCKS_FOOTPRINT
from spaniel.sim.shelf_referee import is_disturbed
from spaniel.sim.world import World

FOUND_WITHIN = 0.3
SEEN_SHARE = 0.95
_ON_FLOOR = 0.1
_AT_REST = 0.05
_APART_SECONDS = 1.0
"""Touches closer together than this are one collision."""


@dataclass(frozen=True)
class Collision:
    time: float
    what: str


class Referee:
    """Watches a world. Give it the mission's events, from which it takes only frames and estimates.

    Attributes:
        seen_by: (time, share of the placement area), after each frame that added to it.
    """

    def __init__(self, world: World) -> None:
        self._world, model, layout = world, world.physics.model, world.layout
        self.collisions: list[Collision] = []
        self.seen_by = [(0.0, 0.0)]
        self._cells = np.pad(
            layout.site.placement(layout.start, layout.drop_off, layout.start_gap), ((0, 0), (0, 1))
        )
        self._cell_tree = cKDTree(self._cells[:, :2])
        self._seen = np.zeros(len(self._cells), bool)
        self._robot = model.body_rootid[model.geom_bodyid] == model.body("body").id
        self._blocks = model.geom_conaffinity & BLOCKS_FOOTPRINT > 0
        self._hides = np.append(self._robot | self._blocks, True)
        self._labels = np.array([thing.label for thing in layout.things])
        self._wanted = np.array([thing.wanted for thing in layout.things], bool)
        self._errors: dict[int, Array] = {}
        self._picked: list[Array] = []
        self.drop_offs = [layout.drop_off]
        self._touched, self._periods = -math.inf, 0
        spines = (model.geom(geom) for geom in range(model.ngeom * bool(layout.library.poses)))
        self._books = [
            (
                int(geom.bodyid[0]),
                layout.library.poses[int(geom.name.split("/")[0].removeprefix("bookcase"))].inverse(),
            )
            for geom in spines
            if geom.name.endswith("/spine") and geom.bodyid[0] not in world.bodies
        ]
        """The body of each book that is not wanted, and the transform from the scene into its case."""
        self._shelved = self._book_poses()
        world.physics.watchers.append(self._watch)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Looked):
            self._credit_view(event.frame)
            self._note_estimates(event.frame, event.objects)
        elif isinstance(event, Read):
            T_scene_world = (
                body_pose(self._world.physics.data, self._world.physics.model.body("body").id)
                @ event.T_world_body.inverse()
            )
            for entry in event.books:
                self._note_estimate(entry, T_scene_world)
        elif isinstance(event, PickedUp) and event.entry.id in self._errors:
            self._picked.append(self._errors[event.entry.id])
        elif isinstance(event, Steered) and event.command == "move_drop_off" and event.position is not None:
            done = self._world.positions()[self.arrived(), :2]
            used = [old for old in self.drop_offs if (np.linalg.norm(done - old, axis=1) <= ZONE).any()]
            self.drop_offs = [*used, self._world.T_start_scene().inverse().apply([*event.position, 0.0])[:2]]

    def score(self, entries: Sequence[MapObject] = ()) -> dict[str, Any]:
        """The design's figures, given the confirmed entries that are left in the robot's map."""
        left = [self._errors[entry.id] for entry in entries if entry.id in self._errors]
        errors = np.array([*left, *self._picked]).reshape(len(left) + len(self._picked), len(self._wanted))
        close = errors <= FOUND_WITHIN
        # An object that was dropped and seen again has two estimates, and the later one stands for it.
        gains = close * (10 + (np.arange(len(errors)) < len(left))[:, None] - np.minimum(errors, 1))
        rows, columns = linear_sum_assignment(gains, maximize=True)
        matched = rows[close[rows, columns]]
        arrived = self.arrived()
        return {
            "placed": int(self._wanted.sum()),
            "found": len(matched),
            "phantoms": len(entries)
            - int((matched < len(left)).sum())
            + int((~close[len(left) :].any(axis=1)).sum()),
            "delivered": int((arrived & self._wanted).sum()),
            "wrong": int(
                (arrived & ~self._wanted).sum()
                + self._at_drop_off(np.array([body for body, _ in self._books], int)).sum()
            ),
            "disturbed": sum(map(is_disturbed, self._shelved, self._book_poses())),
            "collisions": len(self.collisions),
            "seen_fraction": round(self.seen_by[-1][1], 4),
            "search_seconds": next(
                (round(time, 2) for time, share in self.seen_by if share >= SEEN_SHARE), None
            ),
        }

    def arrived(self) -> Array:
        """Which things are at rest, released, at the drop-off."""
        arrived: Array = self._at_drop_off(self._world.bodies) & ~self.touching_robot()
        return arrived

    def _at_drop_off(self, bodies: Array) -> Array:
        model, data = self._world.physics.model, self._world.physics.data
        near = np.linalg.norm(data.xpos[bodies, None, :2] - self.drop_offs, axis=2).min(axis=1) <= ZONE
        speeds = np.linalg.norm(data.qvel[model.body_dofadr[bodies][:, None] + np.arange(3)], axis=1)
        resting: Array = near & (speeds < _AT_REST)
        return resting

    def _book_poses(self) -> list[Pose]:
        return [
            T_case_scene @ body_pose(self._world.physics.data, body) for body, T_case_scene in self._books
        ]

    def touching_robot(self) -> Array:
        pairs = self._world.physics.data.contact.geom
        return np.isin(
            self._world.bodies, self._world.physics.model.geom_bodyid[pairs[self._robot[pairs][:, ::-1]]]
        )

    def _watch(self) -> None:
        pairs = self._world.physics.data.contact.geom
        if len(pairs) and (hits := pairs[self._robot[pairs] & self._blocks[pairs][:, ::-1]]).size:
            model = self._world.physics.model
            self._collide(f"{model.body(model.geom_bodyid[hits[0]]).name} touched a wall or furniture")
        self._periods += 1
        if self._periods % 3 == 0:
            (x, y, yaw), things = self._world.body_pose(), self._world.positions()
            local = ((things[:, 0] - x) + 1j * (things[:, 1] - y)) * np.exp(-1j * yaw)
            under = (np.abs(local.real) < FOOTPRINT.length / 2) & (np.abs(local.imag) < FOOTPRINT.width / 2)
            if (under := under & (things[:, 2] < _ON_FLOOR)).any():
                self._collide(f"the footprint covered a {self._labels[under][0]}")

    def _collide(self, what: str) -> None:
        now = self._world.physics.now()
        if now - self._touched > _APART_SECONDS:
            self.collisions.append(Collision(now, what))
        self._touched = now

    def _credit_view(self, frame: Frame) -> None:
        truth = self._world.spot.cameras[frame.camera].truth
        if truth is None or truth.blur >= MOST_BLUR:
            return
        eye = truth.T_scene_camera.position[:2]
        cells = np.array(self._cell_tree.query_ball_point(eye, sight_range(frame.intrinsics)), int)
        cells = cells[~self._seen[cells]]
        shown, local = in_view(self._cells[cells], frame.intrinsics, truth.T_scene_camera)
        columns, rows = frame.intrinsics.project(local[shown]).astype(int).T
        # A cell under a loose thing counts as seen, but not one far behind it.
        clear = ~self._hides[truth.render.geoms[rows, columns]]
        clear &= truth.render.depth[rows, columns] > local[shown, 2] - 0.3
        if clear.any():
            self._seen[cells[shown][clear]] = True
            self.seen_by.append((self._world.physics.now(), float(self._seen.mean())))

    def _note_estimates(self, frame: Frame, entries: Sequence[MapObject]) -> None:
        """Keep how far each entry just sighted is from each wanted thing, the robot's pose error taken out."""
        truth = self._world.spot.cameras[frame.camera].truth
        for entry in entries:
            if truth is not None and (entry.last_seen >= frame.time or entry.id not in self._errors):
                self._note_estimate(entry, truth.T_scene_camera @ frame.T_world_camera.inverse())

    def _note_estimate(self, entry: MapObject, T_scene_world: Pose) -> None:
        errors = np.linalg.norm(self._world.positions() - T_scene_world.apply(entry.position), axis=1)
        self._errors[entry.id] = np.where(self._wanted & (self._labels == entry.label), errors, np.inf)
