"""The `clearance` strategy: measure the room beside the target, and make the least move that frees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spaniel.geometry import Array
from spaniel.manipulation.shelf.events import Step
from spaniel.manipulation.shelf.moves import FIRM_GRIP, GRIP, Fingers, Move, facing, grip_height, palm_room
from spaniel.manipulation.shelf.spines import Spine, follow
from spaniel.manipulation.shelf.task import ShelfTask
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import GaveUp
from spaniel.robot import GripperShape
from spaniel.robot.protocols import Hinged
from spaniel.robot.skill import Skill

LEAST_ROOM = 0.006
"""How far a book must stand out for the fingertips to draw it forward."""
_ENOUGH_ROOM = FIRM_GRIP + 0.002
_EDGE_DOUBT = 0.0025
_TIGHT = 0.003
_MOST_MOVES = 8
_RIGHT, _LEFT = 0, 1


@dataclass
class Lessons:
    """What earlier moves have taught."""

    margin: float = 0.0075
    """The gap to leave between a finger and the target; less will do once the camera has been corrected."""
    one_at_a_time: bool = False
    """Pushing both neighbours at once was too hard, or took the target along."""
    immovable: set[int] = field(default_factory=set)
    """The sides on which a book does not give way."""


def _before(view: View, target: Spine, height: float, nearest: float) -> Array:
    """The points round the target at a height, up to `nearest` in front of its spine."""
    points = view.near(target.point(height), 0.2)
    found: Array = points[points[:, 0] > target.front - nearest]
    return found


def _room(
    points: Array, target: Spine, fingers: Fingers, opening: float, height: float
) -> tuple[float, float]:
    """How far past the target's spine the right and the left finger can go without touching anything."""
    mouth = facing(target.point(height), target.lean)
    return fingers.room(
        points, mouth, max(opening / 2 - _EDGE_DOUBT, target.thickness / 2 + _EDGE_DOUBT), 0.001
    )


def plan(view: View, target: Spine, row: Sequence[Spine], shape: GripperShape, lessons: Lessons) -> Move:
    """The next move towards holding the target. `row` tells books from other things, and may be old."""
    # The fingers keep closer to the target rather than push what may be furniture.
    for margin in (lessons.margin, _TIGHT):
        move = _plan(view, target, row, shape, replace(lessons, margin=margin))
        if all(_is_book(touch, row) for touch in move.touches):
            return move
    return replace(move, doubtful=True)


def _is_book(point: Array, row: Sequence[Spine]) -> bool:
    return any(book.covers(point, 2 * _EDGE_DOUBT) for book in row)


def _plan(view: View, target: Spine, row: Sequence[Spine], shape: GripperShape, lessons: Lessons) -> Move:
    opening = min(target.thickness + 2 * lessons.margin, shape.max_opening)
    if opening < target.thickness + 2 * _EDGE_DOUBT:
        thickness, most = 1000 * target.thickness, 1000 * shape.max_opening
        raise GaveUp("too_thick", f"The book is {thickness:.0f} mm thick; the fingers open {most:.0f} mm.")
    usual, fingers, shut = grip_height(target), Fingers.of(shape, opening), Fingers.of(shape, 0.0)
    points = _before(view, target, usual, 0.09)
    # Beside a leaning book the gap is a wedge, which may be wide enough a little lower or higher.
    heights = [usual + rise for rise in (0.0, -0.02, 0.04) if usual + rise < target.top - 0.03]
    height = next(
        (each for each in heights if min(_room(points, target, fingers, opening, each)) >= _ENOUGH_ROOM),
        usual,
    )
    room = _room(points, target, fingers, opening, height)

    def at(depth: float, left: float = 0.0) -> Array:
        return np.add(target.point(height, left), (depth, 0.0, 0.0))

    def push(left: float, depth: float) -> Move:
        """With shut fingers, from the first surface in their way to `depth`, or as far as the palm can go."""
        mouth = facing(at(0.0, left), target.lean)
        depth = min(depth, palm_room(points, mouth, shape, 0.0)[0])
        touch = min(*shut.room(points, mouth, 0.0, 0.002), depth)
        return Move.straight("push", mouth.shifted((depth, 0, 0)), depth - touch, 0.0, (at(touch, left),))

    def refuse(side: int, finding: str) -> GaveUp:
        return GaveUp(
            "blocked",
            f"What stands on the {('right', 'left')[side]} does not give way, so the row is probably against "
            f"the back wall or the case's side. {finding}",
        )

    crowded = [side for side in (_RIGHT, _LEFT) if room[side] < _ENOUGH_ROOM]
    can_draw = bool(lessons.immovable) and min(room) >= LEAST_ROOM
    if not can_draw and (stuck := lessons.immovable.intersection(crowded)):
        standing = f"stands {1000 * min(room):.0f} mm out" if min(room) > 0 else "does not stand out"
        raise refuse(min(stuck), f"The target {standing}, and the fingers need {1000 * LEAST_ROOM:.0f} mm.")
    # The fingers clear their own lanes, but a book further along the row may stand in the way of the palm.
    reach, aside = palm_room(points, facing(at(0.0), target.lean), shape, opening)
    if not _is_book(at(0.0, aside), row):
        if reach < LEAST_ROOM:
            raise GaveUp("no_room", "Something that is not a book leaves the hand no room beside the target.")
    elif reach < (LEAST_ROOM if can_draw or not crowded else _ENOUGH_ROOM):
        if lessons.immovable:
            raise refuse(
                min(lessons.immovable), "The hand cannot get between the books that stand further out."
            )
        return push(aside, reach - fingers.length + GRIP + 0.004)
    if can_draw or not crowded:
        depth = min(GRIP, reach, min(room) - 0.0005)
        return Move.straight("grasp", facing(at(depth), target.lean), depth, opening)
    # A shut wedge beside the target would not reach its neighbour, so a claw always straddles.
    if not lessons.one_at_a_time or isinstance(shape, Hinged):
        depth = min(GRIP, reach)
        lefts = ((fingers.right - opening / 2) / 2, (fingers.left + opening / 2) / 2)
        touches = tuple(at(room[side], lefts[side]) for side in crowded)
        return Move.straight(
            "straddle", facing(at(depth), target.lean), depth - min(*room, 0), opening, touches
        )
    side, beside = min(crowded, key=lambda side: room[side]), target.width / 2 + lessons.margin
    return push(beside - shut.right if side == _LEFT else -beside - shut.left, GRIP + 0.004)


def clearance(task: ShelfTask) -> Skill[None]:
    """Take the wanted book."""
    view = yield from task.look()
    shape, lessons = task.shape, Lessons(0.005 if task.calibrated else 0.0075)
    masks = task.segment(view.image)
    spines, target = task.find(view, masks)
    row, last, proven = spines, None, None
    for _ in range(_MOST_MOVES):
        # The stroke that has just made room is known to miss the target, which a new estimate is not.
        move = proven or plan(view, target, row, shape, lessons)
        task.listener(Step(view, target, move, masks, spines))
        arrived = yield from task.stroke(move)
        between = None
        if move.kind == "grasp":
            # Fingertips that were stopped by the neighbours have all of the book that there is to have.
            between = target if arrived or task.tips().position[0] > target.front + LEAST_ROOM / 2 else None
        elif not arrived:
            _learn_from_block(lessons, target, move, task.tips().position[0])
            lessons.immovable |= {_RIGHT, _LEFT} if isinstance(shape, Hinged) else set()
        elif move.kind == "straddle" and not task.camera.on_hand:
            between = yield from _between_fingers(task, target, move)
        if between is not None and (yield from _take(task, between, move)):
            return
        masks, spines, view = [], [], (yield from task.look())
        if (found := follow(view, target)) is None:
            raise GaveUp("lost", "The book is no longer where it stood, and no other is taken in its place.")
        # If it went in with a finger, or a push changed nothing, the book is wider than it looks.
        repeated = last is not None and last.T_deck_tips.distance_to(move.T_deck_tips) < 0.005
        stayed = found.front < target.front + 0.008
        if not stayed or (repeated and move.kind == "push"):
            lessons.one_at_a_time, lessons.margin = True, lessons.margin + 0.003
        made_room = task.camera.on_hand and move.kind == "straddle" and arrived and stayed
        proven = replace(move, kind="grasp", touches=(), doubtful=False) if made_room else None
        target, last = found, move
    raise GaveUp("no_room", f"After {_MOST_MOVES} moves the fingers still have no room.")


def _learn_from_block(lessons: Lessons, target: Spine, move: Move, stopped_at: float) -> None:
    """A book that stopped the fingers by itself is immovable. Two together may only be too heavy."""
    met = [touch for touch in move.touches if touch[0] < stopped_at + 0.005]
    if len(met) == 1:
        lessons.immovable.add(_LEFT if met[0][1] > target.point(met[0][2])[1] else _RIGHT)
    lessons.one_at_a_time = True


def _between_fingers(task: ShelfTask, target: Spine, move: Move) -> Skill[Spine | None]:
    """Look over the hand. Returns the target if it has stayed between the fingers."""
    view = yield from task.glance()
    fingers = Fingers.of(task.shape, move.opening)
    above = move.T_deck_tips.position[2] + fingers.half_height + 0.02
    if (found := follow(view, target, lowest=above)) is None:
        return None
    task.listener(Step(view, found))
    return found if task.tips().position[0] - found.front > 1.5 * LEAST_ROOM else None


def _take(task: ShelfTask, target: Spine, move: Move) -> Skill[bool]:
    """Close on the book and pull it out. A book that is held by its edge is only drawn forward and let go."""
    yield from task.close_in(target.thickness)
    thickness = yield from task.squeeze()
    grip = task.tips().position[0] - target.front
    if thickness is not None and abs(thickness - target.thickness) < 0.008:
        yield from task.give_way()
        if grip >= FIRM_GRIP - 0.002:
            yield from task.pull_out()
            return True
        yield from task.ease_off(GRIP - grip)
    yield from task.release(move.opening)
    return False
