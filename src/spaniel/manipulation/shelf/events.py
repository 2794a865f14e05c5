"""What a retrieval tells its listener. Pictures, logs and videos are made from these alone."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.manipulation.shelf.moves import Move
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.view import View


@dataclass(frozen=True, eq=False)
class Step:
    """What a strategy saw, and what it is about to do. Places are in the deck frame."""

    view: View
    target: Spine | None = None
    move: Move | None = None
    masks: Sequence[Array] = ()
    """The segmenter's masks, if it ran on this view."""
    spines: Sequence[Spine] = ()
    """The row's books, if they were fitted to this view."""

    def record(self, T_out_deck: Pose | None = None, lens: Intrinsics | None = None) -> dict[str, Any]:
        """As JSON data. Places may be asked for in another frame, and pixels for another size of image."""
        view, pose, target, move = self.view, T_out_deck or Pose(), self.target, self.move

        def places(points: ArrayLike) -> Any:
            return pose.apply(points).round(4).tolist()

        def pixels(points: ArrayLike) -> Any:
            in_camera = view.T_deck_camera.inverse().apply(points)
            return (lens or view.frame.intrinsics).project(in_camera).round(1).tolist()

        touches = np.reshape(move.touches if move else (), (-1, 3))
        return {
            "t": round(view.frame.time, 2),
            "books": len(self.spines),
            "target": target
            and {
                "corners": places(target.corners()),
                "pixels": pixels(target.corners()),
                "thickness": round(float(target.thickness), 4),
            },
            "move": move
            and {
                "kind": move.kind,
                "start": places(move.start),
                "end": places(move.T_deck_tips.position),
                "quaternion": (pose @ move.T_deck_tips).xyzw.round(4).tolist(),
                "opening": round(float(move.opening), 4),
                "touches": places(touches),
                "touch_pixels": pixels(touches),
            },
        }


@dataclass(frozen=True)
class Attempt:
    """How the robot itself thinks that a retrieval ended. It is the last event."""

    outcome: str
    reason: str = ""

    def record(self) -> dict[str, Any]:
        return asdict(self)


Event = Step | Attempt
type Listener = Callable[[Event], None]
