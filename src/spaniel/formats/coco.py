"""Data sets in COCO JSON."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from spaniel.errors import BadFileError, LimitError
from spaniel.formats.annotations import Annotation, DataSet, Photo, joined, outline_of, split_named_in
from spaniel.formats.documents import checked
from spaniel.formats.images import MAX_PIXELS, find_images


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int = Field(gt=0)
    height: int = Field(gt=0)


class _Category(BaseModel):
    id: int | str
    name: str
    supercategory: str | None = None


class _Runs(BaseModel):
    size: tuple[int, int]
    counts: str | list[int]


class _Object(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    segmentation: list[list[FiniteFloat]] | _Runs | None = None
    iscrowd: bool = False


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Object] = []


def find_coco_files(folder: Path) -> list[Path]:
    """The JSON files in a folder, or one level down, that hold COCO's boxes."""
    files = sorted([*folder.glob("[!.]*.json"), *folder.glob("[!.]*/[!.]*.json")])
    files = [path for path in files if not path.name.startswith(("captions_", "person_keypoints_"))]
    return [path for path in files if b'"categories"' in (text := path.read_bytes()) and b'"images"' in text]


def _annotation(each: _Object, label: str, image: _Image) -> Annotation:
    from pycocotools import mask as rle

    size, (x, y, width, height) = (image.width, image.height), each.bbox
    box = (np.array([x, y, x + width, y + height]) / (size * 2)).clip(0, 1)
    if isinstance(each.segmentation, _Runs) and not each.iscrowd:
        runs: Any = each.segmentation.model_dump()
        if (pixels := runs["size"][0] * runs["size"][1]) > MAX_PIXELS:
            raise LimitError(f"A mask of {image.file_name}", pixels, MAX_PIXELS, "pixels")
        mask = rle.decode(runs if isinstance(runs["counts"], str) else rle.frPyObjects(runs, *runs["size"]))
        return Annotation(label, box, outline_of(mask) if mask.any() else None)
    drawn = each.segmentation if isinstance(each.segmentation, list) else []
    pieces = [np.reshape(piece, (-1, 2)) for piece in drawn if len(piece) >= 6]
    return Annotation(label, box, (joined(pieces) / size).clip(0, 1) if pieces else None, each.iscrowd)


def _locate(file: Path, name: str, by_name: dict[str, list[Path]]) -> Path:
    relative = Path(name.replace("\\", "/"))
    if (file.parent / relative).is_file():
        return file.parent / relative
    found = by_name[relative.name]
    if len(found) > 1:
        found = [path for path in found if path.parts[-len(relative.parts) :] == relative.parts] or found
    if len(found) > 1:
        found = [
            path for path in found if split_named_in(*path.parts[-3:-1]) == split_named_in(file.stem)
        ] or found
    if len(found) != 1:
        raise BadFileError(
            file, f"names the image {name}, which is {'in several folders' if found else 'not there'}"
        )
    return found[0]


def read_coco(source: Path, files: Sequence[Path]) -> DataSet:
    """Read the files of one data set. Their names, or their folders' names, give the splits."""
    root = source if source.is_dir() else source.absolute().parent
    root = root.absolute().parent if root.name == "annotations" else root
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in find_images(root):
        by_name[path.name].append(path)
    labels: list[str] = []
    photos: dict[Path, Photo] = {}
    for file in files:
        try:
            content = checked(_File, json.loads(file.read_bytes()), file)
            names = {category.id: category.name for category in content.categories}
            images = {image.id: image for image in content.images}
            objects = defaultdict(list)
            for each in content.annotations:
                objects[each.image_id].append(
                    _annotation(each, names[each.category_id], images[each.image_id])
                )
        except KeyError as error:
            raise BadFileError(
                file, f"an annotation names the image or category {error}, which is not listed"
            ) from None
        except ValueError as error:
            raise BadFileError(file, f"not COCO JSON ({error})") from error
        # Roboflow adds a parent category that no object has.
        parents = {
            category.supercategory
            for category in content.categories
            if category.supercategory != category.name
        }
        used = {each.category_id for each in content.annotations}
        labels += [name for key, name in names.items() if key in used or name not in parents]
        split = split_named_in(file.parent.name if file.parent != source else "", file.stem)
        for key, image in images.items():
            path = _locate(file, image.file_name, by_name)
            photos.setdefault(path, Photo(path, tuple(objects[key]), split))
    return DataSet(source, tuple(dict.fromkeys(labels)), tuple(photos.values()))
