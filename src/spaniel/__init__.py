"""Make a robot find things and bring them back.

The names below are the public API. Each is imported on first use, so that `import spaniel` is instant.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "SpanielError": "spaniel.errors",
    "Intrinsics": "spaniel.geometry",
    "Pose": "spaniel.geometry",
    "Detection": "spaniel.perception.detection",
    "load_detector": "spaniel.api.detectors",
    "run_mission": "spaniel.api.mission",
    "resume_mission": "spaniel.api.mission",
    "simulated_robot": "spaniel.api.simulation",
    **dict.fromkeys(
        ("Ticked", "Looked", "Read", "PickedUp", "Delivered", "Setback", "Steered"), "spaniel.mission.events"
    ),
    "replay": "spaniel.api.replay",
    "Page": "spaniel.view.page",
    "detect": "spaniel.api.detect",
    "locate": "spaniel.api.locate",
    "Locator": "spaniel.api.locator",
    "connect": "spaniel.api.robots",
    "check": "spaniel.api.check",
    "capture": "spaniel.api.capture",
    "virtual_spot": "spaniel.api.virtual_spot",
    "dataset": "spaniel.api.dataset",
    "label": "spaniel.api.label",
    "train": "spaniel.api.train",
    "evaluate": "spaniel.api.evaluate",
    "shelf": "spaniel.api.shelf",
    "take_book": "spaniel.api.shelf",
    "advise": "spaniel.api.shelf_advice",
    "ShelfEnv": "spaniel.api.shelf_env",
    "ShelfTask": "spaniel.manipulation.shelf.task",
    "GaveUp": "spaniel.manipulation.shelf.workcell",
    "Move": "spaniel.manipulation.shelf.moves",
    "facing": "spaniel.manipulation.shelf.moves",
    "Clouds": "spaniel.manipulation.shelf.grasps",
    "Grasp": "spaniel.manipulation.shelf.grasps",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'spaniel' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
