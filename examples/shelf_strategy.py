"""A whole strategy of your own: push each side with shut fingers, and grasp without looking again.

spaniel shelf --strategy examples.shelf_strategy:push_both_sides
spaniel bench shelf --cases rows --methods clearance,examples.shelf_strategy:push_both_sides
"""

import numpy as np

from spaniel import GaveUp, Move, ShelfTask, facing


def push_both_sides(task: ShelfTask):
    view = yield from task.look()
    _, book = task.find(view, task.segment(view.image))
    height, inward = book.bottom + 0.07, np.array([0.035, 0, 0])
    for side in (-1, 1):
        beside = book.point(height, side * (book.width / 2 + 0.015))
        if not (yield from task.stroke(Move.straight("push", facing(beside + inward), 0.035, opening=0.0))):
            raise GaveUp("blocked", "A neighbour does not give way.")
    tips = facing(book.point(height) + 0.85 * inward)
    yield from task.stroke(Move.straight("grasp", tips, 0.03, opening=book.thickness + 0.01))
    if (yield from task.squeeze()) is None:
        raise GaveUp("missed", "The fingers closed on nothing.")
    yield from task.pull_out()
