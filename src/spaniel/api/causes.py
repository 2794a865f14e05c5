"""Why each object was not delivered, and the moment that shows it."""

import math
from dataclasses import dataclass, field

import numpy as np

from spaniel.formats.messages import Failure
from spaniel.geometry import Array
from spaniel.localization.object_map import MapObject
from spaniel.manipulation.grasp import Ending
from spaniel.mission.events import Delivered, Event, Looked, PickedUp, Read, Setback, Steered
from spaniel.mission.mission import Mission
from spaniel.sim.referee import FOUND_WITHIN

SAME_OBJECT = 0.5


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
                    self._tell(story, *(_DISCARDED if command == "discard" else LEFT))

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
            self._tell(story, *LEFT)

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
                and not any(apart(one.position, story.position) < SAME_OBJECT for one in entries)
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
                self._tell(story, *LEFT)

    def _dropped(self, entry: MapObject) -> Story | None:
        """A dropped object turns up some way from where its loss was felt."""
        lost = (one for one in self.history.stories if one.cause == "dropped" and not one.delivered)
        return next(
            (one for one in lost if one.label == entry.label and apart(one.position, entry.position) < 3),
            None,
        )

    def _story_at(self, position: Array, label: str | None = None) -> Story | None:
        gaps = [
            (apart(story.position, position), number)
            for number, story in enumerate(self.history.stories)
            if label in (None, story.label) and not story.delivered and number != self.history.carried
        ]
        gap, number = min(gaps, default=(math.inf, 0))
        return self.history.stories[number] if gap < FOUND_WITHIN else None

    def _tell(self, story: Story, cause: str, detail: str) -> None:
        story.cause, story.detail, story.time = cause, detail, round(self._mission.elapsed, 1)


LEFT = "not_fetched", "It was found, but the mission ended before it was fetched."
_DISCARDED = "discarded", "The operator discarded it."


def _cause_of(setback: str) -> str:
    if "no way leads" in setback or Ending.OUT_OF_REACH.value in setback:
        return "unreachable"
    return "misplaced" if "no longer there" in setback or Ending.ABSENT.value in setback else "not_grasped"


def apart(one: Array, other: Array) -> float:
    return math.dist(one[:2], other[:2])
