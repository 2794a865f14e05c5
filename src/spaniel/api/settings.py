"""A mission's settings, from a YAML file, flags or Python."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from spaniel.errors import BadFileError, LimitError
from spaniel.formats.documents import checked, read_yaml
from spaniel.formats.images import IMAGE_SUFFIXES
from spaniel.sim.custom import CustomThing

MOST_SCATTERED = 1000
MOST_BOOKS = 12
BOOK = "book:"
_ITEM = re.compile(r"\s*book\s*:\s*\(?-?[\d.]+\s*,\s*-?[\d.]+\)?(?=\s*(?:,|$))|[^,]+", re.IGNORECASE)
"""The comma within a pixel does not end an item."""


def _numbers(value: Any) -> Any:
    """A point may be typed as "1.5, 2" too."""
    return re.split(r"\s*,\s*|\s+", value.strip(" ()[]")) if isinstance(value, str) else value


_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
Point = Annotated[tuple[_Coordinate, _Coordinate], BeforeValidator(_numbers)]
Place = Annotated[tuple[_Coordinate, _Coordinate, _Coordinate], BeforeValidator(_numbers)]
Polygon = Annotated[tuple[Point, ...], Field(min_length=3)]


class Settings(BaseModel):
    """Metres, seconds and radians. Places are in the map's frame; on a real robot that is its starting pose."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    find: dict[str, Annotated[int, Field(ge=1)] | None] = Field(
        default={"ball": None, "cube": None, "bottle": None}, min_length=1
    )
    """How many of each class to bring; None for all."""
    photos: dict[str, Path] = {}
    """Where the photograph of a book is, by the name in `find`, if that is not its path."""
    drop_off: Point | None = None
    search_only: bool = False
    time_limit: float = Field(default=5400.0, gt=0)
    radius: float | None = Field(default=None, ge=2.0, le=1000.0)
    """How far from its start the robot may go."""
    keep_out: tuple[Polygon, ...] = ()
    clear_way: bool | None = None
    """Whether to move aside loose things that shut off floor; by default only in simulation."""

    strategy: str = "tour"
    grasp: str = "servo"
    localizer: str = "consensus"
    model: str | None = None

    map: Path | None = None
    scatter: int = Field(default=6, ge=0)
    seed: int = Field(default=0, ge=0)
    start: Place | None = None
    start_gap: float = Field(default=0.0, ge=0)
    """Nothing is scattered this near the start."""
    drift: bool = True
    objects: dict[str, CustomThing] = {}

    @field_validator("find", mode="before")
    @classmethod
    def _counts(cls, value: Any) -> Any:
        """Take "ball,cube=2,book:red", a list of such items, or a mapping in which "all" stands for None."""
        pairs: list[tuple[Any, Any]] = []
        listed: Sequence[Any] = value if isinstance(value, list | tuple) else [value or ""]
        for mappings, items in groupby(listed, lambda item: isinstance(item, Mapping)):
            if mappings:
                pairs += [pair for item in items for pair in item.items()]
            else:
                parts = (item.partition("=") for item in _ITEM.findall(",".join(map(str, items))))
                pairs += [
                    (label.strip(), count.strip() if equals else None) for label, equals, count in parts
                ]
        counts: dict[str, Any] = {}
        for name, count in pairs:
            if name == "book" and isinstance(count, str) and count != "all" and not count.isdigit():
                name, count = BOOK + count, None
            if book := re.fullmatch(r"book\s*:\s*(.*)", str(name), re.IGNORECASE):
                if count not in (None, "all", 1, "1"):
                    raise ValueError(f'"{name}" names one book, so it takes no count')
                name, count = BOOK + book[1], 1
            if name in counts:
                raise ValueError(f'"{name}" is named twice')
            if name != "":
                counts[name] = None if count == "all" else count
        return counts


def read_settings(file: Path | str | None = None, **overrides: Any) -> Settings:
    """The settings of a mission file, with `overrides` on top. Paths in the file are relative to it."""
    values: dict[str, Any] = {}
    if file is not None:
        file = Path(file)
        values = {
            str(key).replace("-", "_"): value for key, value in read_yaml(file).items() if value is not None
        }
        for key in ("map", "model"):
            if isinstance(name := values.get(key), str):
                path = file.parent / Path(name.replace("\\", "/")).expanduser()
                values[key] = str(path) if key == "map" or path.exists() else name
        if not values:
            raise BadFileError(file, "holds no settings. For the defaults, name no file.")
        stated = checked(Settings, values, file)
        paths = {
            label: label.removeprefix(BOOK) for label in stated.find if label.startswith(BOOK)
        } | stated.photos
        values["photos"] = {
            label: path
            for label, name in paths.items()
            if (path := file.parent / Path(str(name).replace("\\", "/")).expanduser()).suffix.lower()
            in IMAGE_SUFFIXES
        }
    overrides = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
    settings = checked(Settings, values | {k: v for k, v in overrides.items() if v is not None}, "Settings")
    if settings.scatter > MOST_SCATTERED:
        raise LimitError("scatter", settings.scatter, MOST_SCATTERED, "objects")
    if (books := sum(label.startswith(BOOK) for label in settings.find)) > MOST_BOOKS:
        raise LimitError("find", books, MOST_BOOKS, "books")
    return settings
