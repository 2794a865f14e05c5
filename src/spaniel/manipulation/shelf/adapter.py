"""The `adapter` strategy: observe, segment, T-Match, plan, judge, and grasp or else push a neighbour.

After "An Adapter for Interactive Object Retrieval on the Shelf", doi:10.1109/CYBER63482.2024.10749016.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.shelf.events import Step
from spaniel.manipulation.shelf.grasps import Clouds, Planner, heuristic, judged
from spaniel.manipulation.shelf.moves import FIRM_GRIP, GRIP, STANDOFF, Fingers, Move, facing
from spaniel.manipulation.shelf.naming import ByColour
from spaniel.manipulation.shelf.spines import Spine, outline_spine
from spaniel.manipulation.shelf.task import ShelfTask
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.perception.colours import colour_gap, lab
from spaniel.perception.segmenters import centroid
from spaniel.perception.tmatch import TMatch
from spaniel.robot import GripperShape
from spaniel.robot.skill import Skill


@dataclass(frozen=True)
class Adapter:
    """A `Strategy`. Switching a stage off gives an ablation."""

    planner: Planner = heuristic
    push: bool = True
    t_match: bool = True
    """Without it, the target is chosen anew in each image, by its mean colour."""
    row_filter: bool = True
    inward: float = 0.032
    sideways: float = 0.002
    rounds: int = 10

    def __call__(self, task: ShelfTask) -> Skill[None]:
        tracker, colour, blocked = None, np.zeros(3), 0
        for number in range(self.rounds):
            view = yield from task.look()
            masks = [
                mask for mask in task.segment(view.image) if not self.row_filter or task.in_row(view, mask)
            ]
            books = [(mask, spine) for mask in masks if (spine := outline_spine(view, mask)) is not None]
            if not books:
                raise GaveUp("not_found", "No book is in view.")
            masks, spines = [mask for mask, _ in books], [spine for _, spine in books]
            if number == 0:
                index = _first_lock(task, view, masks, spines)
                tracker, colour = TMatch(view.image, masks[index]), spines[index].colour
            elif self.t_match and tracker is not None:
                index = tracker.match(view.image, masks)
            else:
                index = _nearest_colour(task, spines, colour)
            move = self._grasp(view, masks[index], task.robot.gripper.shape)
            move = move or self._push(view, masks, spines, index)
            task.listener(Step(view, spines[index], move, masks, spines))
            arrived = yield from task.stroke(move)
            if move.kind == "grasp" and arrived:
                if (yield from task.squeeze()) is not None:
                    return (yield from task.pull_out())
                yield from task.release(move.opening)
            blocked = 0 if arrived else blocked + 1
            if blocked == 2:
                raise GaveUp("blocked", "Two moves in a row were stopped by force.")
        raise GaveUp("no_room", f"After {self.rounds} moves no grasp has passed.")

    def _grasp(self, view: View, mask: Array, shape: GripperShape) -> Move | None:
        """The best grasp that passes, of those for which the observed cloud leaves the fingers room."""
        T_camera_deck, scene = view.T_deck_camera.inverse(), view.points()
        target, colours = T_camera_deck.apply(view.points(mask)), view.image[view.depth > 0]
        clouds = Clouds(target, T_camera_deck.apply(scene), colours, T_camera_deck, shape)
        for tips, width in judged(self.planner(clouds), view.T_deck_camera):
            width = min(width, shape.max_opening)
            near = view.near(tips.position, 0.15)
            near = near[near[:, 0] > tips.position[0] - 0.12]
            if min(Fingers.of(shape, width).room(near, tips, width / 2)) >= 0:
                return Move.straight("grasp", tips, GRIP, width)
        return None

    def _push(self, view: View, masks: Sequence[Array], spines: Sequence[Spine], index: int) -> Move:
        """Push the neighbour whose centroid is nearest, of those that have not receded."""
        if not self.push:
            raise GaveUp("no_room", "No grasp passes, and pushing is switched off.")
        target, centroids = spines[index], [centroid(mask) for mask in masks]
        standing = [
            other
            for other, spine in enumerate(spines)
            if spine.overlap(target) < 0.5 and spine.front < target.front + FIRM_GRIP + 0.002
        ]
        if not standing:
            raise GaveUp("no_room", "No grasp passes, and every neighbour has receded.")
        nearest = min(standing, key=lambda other: math.dist(centroids[other], centroids[index]))
        touch = view.on_plane(centroids[nearest], spines[nearest].front)
        away = math.copysign(self.sideways, touch[1] - target.point(touch[2])[1])
        stroke = np.array([self.inward, away, 0.0])
        return Move("push", facing(touch + stroke), touch - stroke * STANDOFF / self.inward, 0.0, (touch,))


def _nearest_colour(task: ShelfTask, spines: Sequence[Spine], colour: Array) -> int:
    """By the wanted colour's name if there is one, and else by the colour that was first seen."""
    means = np.array([spine.colour for spine in spines])
    if isinstance(task.wanted, ByColour):
        return int(np.argmin(colour_gap(means, task.wanted.colour)))
    return int(np.argmin(np.linalg.norm(lab(means) - lab(colour), axis=1)))


def _first_lock(task: ShelfTask, view: View, masks: Sequence[Array], spines: Sequence[Spine]) -> int:
    _, named = task.find(view, masks)  # It refuses a name that fits no book, or two.
    if isinstance(task.wanted, ByColour):
        return _nearest_colour(task, spines, named.colour)
    shares = [spine.overlap(named) * (spine.top - spine.bottom) for spine in spines]
    if max(shares) < 0.02:
        raise GaveUp("not_found", "No mask covers the wanted book.")
    return int(np.argmax(shares))


without_push = Adapter(push=False)
without_t_match = Adapter(t_match=False)
without_row_filter = Adapter(row_filter=False)
adapter = Adapter()
