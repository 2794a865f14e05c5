"""The causes of failures in simulation, where the truth also tells of things that were never found."""

import math

import numpy as np

from spaniel.api.causes import LEFT, SAME_OBJECT, Causes, Story, apart
from spaniel.geometry import Array, Pose
from spaniel.mission.events import Looked, Read
from spaniel.mission.mission import Mission
from spaniel.navigation.sight import in_view
from spaniel.sim.referee import FOUND_WITHIN, Referee
from spaniel.sim.world import World

_STAGES = {
    "never_in_view": 0,
    "missed_by_detector": 1,
    "misplaced": 2,
    "not_fetched": 3,
    "unreachable": 4,
    "not_grasped": 4,
    "dropped": 4,
    "discarded": 4,
}
"""The causes, by how far the mission got. Sightings never take an object back to an earlier stage."""
_COMPARABLE = 3.0
"""From further away, the pose error where the robot stands says little of the error at an object."""


class SimulatedCauses(Causes):
    """Follows each wanted thing of a simulated world, and so also knows of those that were never found."""

    def __init__(self, mission: Mission, world: World, referee: Referee) -> None:
        super().__init__(mission)
        self._world, self._referee = world, referee
        self._things = np.flatnonzero([thing.wanted for thing in world.layout.things])
        self.history.stories = [
            Story(world.layout.things[thing].label, self._place(number))
            for number, thing in enumerate(self._things.tolist())
        ]
        for story in self._books():
            story.detail = "Its bookcase was never read."

    def _books(self) -> list[Story]:
        return [story for story in self.history.stories if story.label in self._mission.orders.books]

    def _read(self, read: Read) -> None:
        for story in self._books():
            if any(entry.label == story.label for entry in read.books):
                self._tell(story, *LEFT)
            elif (
                story.cause == "never_in_view"
                and apart(story.position, read.case.T_world_case.position) < 0.8
            ):
                self._tell(
                    story, "missed_by_detector", f"Bookcase {read.number} holds it, but no one spine matched."
                )

    def _done(self) -> list[bool]:
        if self._mission.orders.search_only:
            return [story.cause == "not_fetched" for story in self.history.stories]
        return list(map(bool, self._referee.arrived()[self._things]))

    def _brought(self, label: str, done: list[bool]) -> int:
        return sum(
            over and story.label == label for story, over in zip(self.history.stories, done, strict=True)
        )

    def _place(self, number: int) -> Array:
        return self._world.T_start_scene().apply(self._world.positions()[self._things[number]])[:2]

    def _looked(self, look: Looked) -> None:
        self.telling, frame = False, look.frame
        truth = self._world.spot.cameras[frame.camera].truth
        stories = self.history.stories
        if truth is None or all(_STAGES[story.cause] > 3 for story in stories):
            return
        shown, local = in_view(self._world.positions()[self._things], frame.intrinsics, truth.T_scene_camera)
        for number, (story, point, distance) in enumerate(
            zip(stories, local, np.linalg.norm(local, axis=1), strict=True)
        ):
            if _STAGES[story.cause] > 3 or number == self.history.carried or story in self._books():
                continue
            if shown[number] and self._shows(
                truth.render.geoms, pixel := frame.intrinsics.project(point), number
            ):
                self._sighted(story, look, pixel, frame.T_world_camera.apply(point), float(distance))
            elif story.cause == "never_in_view" and distance < story.nearest:
                story.nearest = float(distance)
                detail = f"No frame showed it. The nearest was taken {distance:.1f} m away."
                self._tell(story, "never_in_view", detail)
            elif story.cause in ("misplaced", "not_fetched") and distance < _COMPARABLE:
                self._check_entry(story, look, frame.T_world_camera.apply(point))

    def _shows(self, geoms: Array, pixel: Array, number: int) -> bool:
        column, row = pixel.astype(int)
        around = geoms[row - 3 : row + 4, column - 3 : column + 4]
        bodies = self._world.physics.model.geom_bodyid[around[around >= 0]]
        return bool((bodies == self._world.bodies[self._things[number]]).any())

    def _sighted(self, story: Story, look: Looked, pixel: Array, place: Array, distance: float) -> None:
        (x, y), story.frames = pixel, story.frames + 1
        boxes = (one.box for one in look.detections if one.label == story.label)
        boxed = any(x0 - 4 < x < x1 + 4 and y0 - 4 < y < y1 + 4 for x0, y0, x1, y1 in boxes)
        if boxed and _STAGES[story.cause] < 2:
            self.telling = True
            self._tell(story, "misplaced", "It was detected, but the map never confirmed it.")
        if _STAGES[story.cause] >= 2:
            return self._check_entry(story, look, place)
        if story.cause == "never_in_view" or distance < 0.8 * story.nearest:
            story.nearest, self.telling = distance, True
            self._tell(story, "missed_by_detector", "")
        story.detail = (
            f"No box in the {story.frames} frames that showed it. This one is from {story.nearest:.1f} m."
        )

    def _check_entry(self, story: Story, look: Looked, place: Array) -> None:
        """`place` is where a perfect localizer would put it, given the robot's present pose error."""
        alike = [one for one in look.objects if one.confirmed and one.label == story.label]
        gap = min((math.dist(one.position, place) for one in alike), default=math.inf)
        if gap <= FOUND_WITHIN:
            entry = min(alike, key=lambda one: math.dist(one.position, place))
            trouble = self._mission.state.trouble_with(entry)
            if story.cause == "misplaced" and not (trouble and trouble.false):
                self._tell(story, *LEFT)
        elif story.cause == "not_fetched":
            self._tell(story, "misplaced", "It was found, but its entry then strayed or left the map.")
        elif gap < 2.0:
            story.detail = f"It was detected, but the map put it {gap:.2f} m from where it is."

    def _story_at(self, position: Array, label: str | None = None) -> Story | None:
        """By the things' true places, seen from where the robot believes that it stands."""
        world, stories = self._world, self.history.stories
        T_scene_mission = (
            Pose.from_planar(*world.body_pose()) @ Pose.from_planar(*self._mission.walker.pose()).inverse()
        )
        place = T_scene_mission.apply([*position[:2], 0.0])
        things = world.positions()[self._things]
        gaps = np.linalg.norm(things[:, :2] - place[:2], axis=1)
        held = np.flatnonzero(self._referee.touching_robot()[self._things])
        if label is not None and len(held):
            return stories[int(held[0])]
        if label is not None:  # A thin thing may lie loose in the claw, which has left the place by now.
            gaps = np.where(things[:, 2] > 0.25, 0.0, gaps)
        return stories[int(gaps.argmin())] if len(gaps) and gaps.min() < SAME_OBJECT else None
