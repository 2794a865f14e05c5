"""Why each object was not delivered, and the moment that shows it."""

import math
from dataclasses import dataclass, field

import numpy as np

from spaniel.formats.messages import Failure
from spaniel.geometry import Array, Pose
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.grasp import Ending
from spaniel.mission.events import Delivered, Event, Looked, PickedUp, Read, Setback, Steered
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
_SAME_OBJECT = 0.5
_COMPARABLE = 3.0
"""From further away, the pose error where the robot stands says little of the error at an object."""


@dataclass(eq=False)
class Story:
    """What has so far kept one object from the drop-off."""

    label: str
    position: Array
    """In the mission's frame."""
    cause: str = "never_in_view"
    detail: str = "No frame that the detector saw showed it."
    time: float = 0.0
    nearest: float = math.inf
    """How near the robot had come by then."""
    frames: int = 0
    delivered: bool = False


@dataclass
class History:
    stories: list[Story] = field(default_factory=list)
    carried: int | None = None


class Causes:
    """A listener that follows each object that the robot has found. It knows only what the robot does.

    Attributes:
        telling: whether the latest frame is now the best evidence of a failure, and so worth keeping.
    """

    def __init__(self, mission: Mission) -> None:
        self._mission, self.history, self.telling = mission, History(), False

    def __call__(self, event: Event) -> None:
        history = self.history
        match event:
            case Looked():
                self._looked(event)
            case Read():
                self._read(event)
            case PickedUp(_, entry):
                if story := self._story_at(entry.position, entry.label):
                    history.carried = next(k for k, one in enumerate(history.stories) if one is story)
                    self._tell(story, "not_fetched", "It was in the claw when the mission ended.")
            case Delivered() if history.carried is not None:
                story, history.carried = history.stories[history.carried], None
                story.delivered = True
                self._tell(story, "dropped", "It was let go at the drop-off, but did not come to rest there.")
            case Setback(_, message, position) if position is not None:
                if history.carried is not None and self._mission.state.load is None:
                    story, history.carried = history.stories[history.carried], None
                    story.position = position
                    self._tell(story, "dropped", "It fell from the claw on the way, and was not taken again.")
                elif (story := self._story_at(position)) and f" {story.label}" in message:
                    self._tell(story, _cause_of(message), f"{message}.")
            case Steered(_, "discard" | "undo" as command, _, position) if position is not None:
                if story := self._story_at(position):
                    self._tell(story, *(_DISCARDED if command == "discard" else _LEFT))

    def failures(self) -> list[Failure]:
        """Nothing is listed of a class whose count was made up."""
        orders, stories = self._mission.orders, self.history.stories
        done = self._done()
        short = {
            label: math.inf if count is None else count - self._brought(label, done)
            for label, count in orders.find.items()
        }
        failures = []
        for number, story in enumerate(stories):
            if not done[number] and short.get(story.label, 0) > 0:
                x, y = self._place(number).round(3).tolist()
                if orders.fence.forbids(np.array([x, y])):
                    story.cause, story.detail = "unreachable", "It lies where the robot may not go."
                failures.append(Failure(story.label, story.cause, story.detail, story.time, (x, y, 0.0)))
        for label, count in short.items():
            if 0 < (unknown := count - sum(one.label == label for one in failures)) < math.inf:
                detail = f"{unknown:.0f} more were asked for than the robot found."
                detail = self._on_no_shelf(label) if label in orders.books else detail
                failures.append(Failure(label, "never_found", detail, round(self._mission.elapsed, 1)))
        return failures

    def _on_no_shelf(self, label: str) -> str:
        state = self._mission.state
        if label in state.ambiguous:
            return (
                f"Several books in bookcase {state.ambiguous[label]} fit it equally well, so none was taken."
            )
        unread = f", and {state.unread_cases} more could not be read" * bool(state.unread_cases)
        return f"No shelf showed it. Bookcases read: {len(state.cases)}{unread}."

    def _read(self, read: Read) -> None:
        for entry in read.books:
            self.history.stories.append(story := Story(entry.label, entry.position))
            self._tell(story, *_LEFT)

    def _brought(self, label: str, done: list[bool]) -> int:
        mission = self._mission
        delivered = [one.entry for one in mission.state.deliveries]
        entries = mission.agenda.entries(True) if mission.orders.search_only else delivered
        return sum(entry.label == label for entry in entries)

    def _done(self) -> list[bool]:
        """An entry that merely left the map, as a false one does, is no failure."""
        entries = self._mission.agenda.entries(True)
        return [
            story.delivered
            or self._mission.orders.search_only
            or (
                story.cause == "not_fetched"
                and number != self.history.carried
                and not any(_apart(one.position, story.position) < _SAME_OBJECT for one in entries)
            )
            for number, story in enumerate(self.history.stories)
        ]

    def _place(self, number: int) -> Array:
        return self.history.stories[number].position[:2]

    def _looked(self, look: Looked) -> None:
        if not look.detections:
            return
        for entry in self._mission.agenda.entries(True):
            if story := self._story_at(entry.position, entry.label) or self._dropped(entry):
                story.position = entry.position
            else:
                self.history.stories.append(story := Story(entry.label, entry.position))
                self._tell(story, *_LEFT)

    def _dropped(self, entry: MapObject) -> Story | None:
        """A dropped object turns up some way from where its loss was felt."""
        lost = (one for one in self.history.stories if one.cause == "dropped" and not one.delivered)
        return next(
            (one for one in lost if one.label == entry.label and _apart(one.position, entry.position) < 3),
            None,
        )

    def _story_at(self, position: Array, label: str | None = None) -> Story | None:
        gaps = [
            (_apart(story.position, position), number)
            for number, story in enumerate(self.history.stories)
            if label in (None, story.label) and not story.delivered and number != self.history.carried
        ]
        gap, number = min(gaps, default=(math.inf, 0))
        return self.history.stories[number] if gap < FOUND_WITHIN else None

    def _tell(self, story: Story, cause: str, detail: str) -> None:
        story.cause, story.detail, story.time = cause, detail, round(self._mission.elapsed, 1)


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
                self._tell(story, *_LEFT)
            elif (
                story.cause == "never_in_view"
                and _apart(story.position, read.case.T_world_case.position) < 0.8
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
            if story.cause == "misplaced":
                self._tell(story, *_LEFT)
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
        return stories[int(gaps.argmin())] if len(gaps) and gaps.min() < _SAME_OBJECT else None


_LEFT = "not_fetched", "It was found, but the mission ended before it was fetched."
_DISCARDED = "discarded", "The operator discarded it."


def _cause_of(setback: str) -> str:
    if "no way leads" in setback or Ending.OUT_OF_REACH.value in setback:
        return "unreachable"
    return "misplaced" if "no longer there" in setback or Ending.ABSENT.value in setback else "not_grasped"


def _apart(one: Array, other: Array) -> float:
    return math.dist(one[:2], other[:2])
