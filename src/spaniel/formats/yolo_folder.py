"""Data sets with a text file for each image: Ultralytics, Roboflow and Darknet."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from spaniel.errors import BadFileError
from spaniel.formats.annotations import Annotation, DataSet, Photo, Split, read_lines, split_named_in
from spaniel.formats.documents import read_yaml
from spaniel.formats.images import find_images

_NAME_LISTS = (
    "*.names",
    "classes.txt",
    "_darknet.labels",
    "labels/classes.txt",
    "*/_darknet.labels",
    "data/*.names",
)
_SPLIT_KEYS: dict[str, Split] = {"train": "train", "val": "val", "valid": "val", "test": "test"}


def label_file(image: Path) -> Path:
    """Under `labels` where the image is under `images`, or else beside the image."""
    beside = image.with_suffix(".txt")
    parts = list(beside.absolute().parts)
    if folders := [index for index, part in enumerate(parts) if part.lower() == "images"]:
        parts[folders[-1]] = "labels"
        if Path(*parts).exists() or not beside.exists():
            return Path(*parts)
    return beside


def read_labels(
    path: Path, names: Sequence[str] | None, columns: int | None = None
) -> tuple[Annotation, ...]:
    """The rows of a label file, of which only the first `columns` count. Without names, numbers serve."""
    objects = []
    for number, line in enumerate(read_lines(path), 1):
        if line:
            try:
                objects.append(_row(line.split()[:columns], names))
            except ValueError as error:
                raise BadFileError(path, f"line {number}: {error}") from None
    return tuple(objects)


def _row(fields: list[str], names: Sequence[str] | None) -> Annotation:
    kind, *numbers = map(float, fields)
    values = np.array(numbers[:4] if len(numbers) == 5 else numbers)  # A fifth is a detector's score.
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"expected a class and then x y width height, or x y pairs; found {len(fields)} values"
        )
    if not kind.is_integer() or kind < 0 or (names is not None and kind >= len(names)):
        raise ValueError(
            f"there is no class {fields[0]}" + (f"; the last is {len(names) - 1}" if names else "")
        )
    if not (np.abs(values - 0.5) < 1).all():
        raise ValueError("coordinates must be shares of the image's size, from 0 to 1, and not pixels")
    label = str(int(kind)) if names is None else names[int(kind)]
    if len(values) > 4:
        return Annotation.from_outline(label, values.reshape(-1, 2).clip(0, 1))
    if (values[2:] < 0).any():
        raise ValueError("the box has a negative size")
    return Annotation(
        label, np.concatenate([values[:2] - values[2:] / 2, values[:2] + values[2:] / 2]).clip(0, 1)
    )


def write_labels(path: Path, objects: Iterable[Annotation], names: Sequence[str]) -> None:
    """Write a label file whole or not at all."""
    rows = []
    for each in objects:
        low, high = each.box[:2], each.box[2:]
        values = (
            np.concatenate([(low + high) / 2, high - low]) if each.outline is None else each.outline.ravel()
        )
        rows.append(" ".join([str(names.index(each.label)), *(f"{value:.5f}" for value in values)]) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text("".join(rows), encoding="utf-8")
    partial.replace(path)


def write_description(folder: Path, names: Sequence[str], train: str, val: str) -> None:
    content = {"train": train, "val": val, "names": dict(enumerate(names))}
    (folder / "data.yaml").write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), "utf-8")


def find_description(folder: Path) -> Path | None:
    """The YAML file in this folder that names the classes."""
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = sorted(path for pattern in ("[!.]*.yaml", "[!.]*.yml") for path in folder.glob(pattern))
    found = [path for path in files if b"names" in path.read_bytes() and "names" in read_yaml(path)]
    if len(found) > 1:
        raise BadFileError(folder, f"holds {' and '.join(path.name for path in found)}; give one of them")
    return found[0] if found else None


def described_names(description: Path) -> list[str]:
    names = read_yaml(description).get("names")
    if isinstance(names, dict) and all(str(key).isdecimal() for key in names):
        by_number = {int(key): name for key, name in names.items()}
        if sorted(by_number) != list(range(len(names))):
            raise BadFileError(description, 'the classes under "names" must be numbered from 0, with no gap')
        names = [by_number[number] for number in sorted(by_number)]
    if not isinstance(names, list) or not names or not all(type(name) in (str, int) for name in names):
        raise BadFileError(description, '"names" must list the classes; put names such as "no" in quotes')
    return [str(name) for name in names]


def _nearby_names(folder: Path) -> list[str] | None:
    """From the folder or, since it may be one split of a data set, from the two above it."""
    for depth, place in enumerate((folder, *folder.resolve().parents[:2])):
        if (description := find_description(place)) is not None:
            return described_names(description)
        for pattern in _NAME_LISTS[: 3 if depth else None]:
            for path in sorted(place.glob(pattern)):
                return [line for line in read_lines(path) if line]
    return None


def _existing(entry: str, roots: Sequence[Path]) -> Path | None:
    """Exports hold paths that begin with a stray `..`, or with the folders of the computer that made them."""
    parts = Path(entry.replace("\\", "/")).parts
    tails = [Path(*parts[start:]) for start in range(len(parts) or 1)]
    if parts and parts[0] == "..":
        tails[:2] = tails[1::-1]
    return next((root / tail for tail in tails for root in roots if (root / tail).exists()), None)


def _listed(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    if path.is_dir():
        yield from find_images(path)
        return
    for line in filter(None, read_lines(path)):
        if (image := _existing(line, [path.parent, *roots])) is None:
            raise BadFileError(path, f"lists {line}, which is not there")
        yield image


def _described_images(description: Path, content: dict[str, Any]) -> Iterator[tuple[Path, Split]]:
    roots = [description.parent / str(content.get("path") or ""), description.parent]
    for key, split in _SPLIT_KEYS.items():
        entries = content.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            # Roboflow names all three splits, even those that it left out.
            if (path := _existing(str(entry), roots)) is not None:
                yield from ((image, split) for image in _listed(path, roots))


def _loose_images(folder: Path) -> Iterator[tuple[Path, Split]]:
    for key, split in _SPLIT_KEYS.items():
        if (folder / f"{key}.txt").is_file():
            yield from ((image, split) for image in _listed(folder / f"{key}.txt", [folder]))
    for image in find_images(folder):
        yield image, split_named_in(*image.relative_to(folder).parts[:-1])


def read_yolo(source: Path) -> DataSet:
    """Read a folder, or the YAML file that describes one. An image without a label file shows no object."""
    description = find_description(source) if source.is_dir() else source
    folder = source if source.is_dir() else source.parent
    content = read_yaml(description) if description else {}
    names = described_names(description) if description else _nearby_names(folder)
    described = description is not None and any(content.get(key) for key in _SPLIT_KEYS)
    photos: dict[Path, Photo] = {}
    for image, split in (
        _described_images(description, content) if description and described else _loose_images(folder)
    ):
        if image.resolve() not in photos:
            file = label_file(image)
            objects = read_labels(file, names, 5 if "kpt_shape" in content else None) if file.exists() else ()
            photos[image.resolve()] = Photo(image, objects, split)
    if described and not photos:
        raise BadFileError(description or source, 'there is no image where its "train" and "val" point')
    names = names or sorted({each.label for photo in photos.values() for each in photo.objects}, key=int)
    return DataSet(source, tuple(dict.fromkeys(names)), tuple(photos.values()))
