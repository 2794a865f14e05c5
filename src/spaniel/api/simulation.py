"""A mission's settings, made into a simulated world."""

from collections import Counter
from itertools import cycle, islice
from typing import Any

import numpy as np

from spaniel.api.settings import BOOK, Settings, read_settings
from spaniel.api.shelf_methods import wanted_books
from spaniel.errors import SpanielError
from spaniel.formats.ros_map import read_map
from spaniel.robot import Robot
from spaniel.sim.buildings import Building
from spaniel.sim.things import RADII
from spaniel.sim.world import Layout, World, lay_out, scene_of


def layout_for(settings: Settings, building: Building | None = None) -> Layout:
    books = wanted_books(settings)
    for label in settings.find:
        if settings.scatter and label not in {*RADII, *settings.objects, *books}:
            raise SpanielError(
                f'The simulator cannot scatter a "{label}". It has {", ".join([*RADII, *settings.objects])}; '
                'define more under "objects" in a mission file, or name a book on a shelf, as in book:red.'
            )
    return lay_out(
        building if settings.map is None else read_map(settings.map),
        labels_for(settings),
        np.random.default_rng([settings.seed, 0]),
        start=settings.start,
        drop_off=settings.drop_off,
        start_gap=settings.start_gap,
        distractors=settings.model != "blobs",
        kinds=settings.objects,
        books=books,
    )


def world_for(settings: Settings, building: Building | None = None) -> World:
    """With the blob detector the world is plain: each kind has its colour, and there are no distractors."""
    layout, rng = layout_for(settings, building), np.random.default_rng([settings.seed, 1])
    return World(layout, scene_of(layout, rng, plain=settings.model == "blobs"), rng, settings.drift)


def simulated_robot(**settings: Any) -> Robot:
    """A simulated Spot in a building, with no referee, for trying parts and skills. It takes a mission's settings."""
    return world_for(read_settings(**settings)).spot.robot


def labels_for(settings: Settings) -> list[str]:
    """One of each class, then what the counts ask for, then each class in turn. A named book exists once."""
    asked = Counter({label: (count or 1) - 1 for label, count in settings.find.items()})
    first = [*settings.find, *islice(asked.elements(), settings.scatter)][: settings.scatter]
    loose = (label for label in settings.find if not label.startswith(BOOK))
    return first + list(islice(cycle(loose), settings.scatter - len(first)))
