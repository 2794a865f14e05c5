"""The data set that `spaniel label` fills, one photograph at a time."""

import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.annotations import Annotation
from spaniel.formats.documents import read_yaml
from spaniel.formats.images import find_images, read_image, write_image
from spaniel.formats.yolo_folder import described_names, read_labels, write_description, write_labels

_SPLITS = ("train", "val")


class LabelledFolder:
    """A photograph is copied in when it is first labelled, so that the others never pass for empty ones."""

    def __init__(self, source: Path, folder: Path, classes: Sequence[str]) -> None:
        if not source.is_dir():
            raise BadFileError(source, "expected a folder of photographs")
        self.folder, self._source = folder, source
        copies = (folder / "images").resolve()
        self.photos = [path for path in find_images(source) if not path.resolve().is_relative_to(copies)]
        if not self.photos:
            raise BadFileError(source, "holds no images")
        self.classes = list(dict.fromkeys([*self._earlier_classes(), *classes]))
        if not self.classes:
            raise SpanielError("Name the classes, as in --classes mug,plate.")
        folder.mkdir(parents=True, exist_ok=True)
        write_description(folder, self.classes, "images/train", "images/val")

    def _earlier_classes(self) -> list[str]:
        description = self.folder / "data.yaml"
        if description.is_file():
            if read_yaml(description) | {"names": 0} == {
                "train": "images/train",
                "val": "images/val",
                "names": 0,
            }:
                return described_names(description)
        elif not self.folder.exists() or not any(self.folder.iterdir()):
            return []
        raise BadFileError(self.folder, "holds files that `spaniel label` did not make; choose another --out")

    def name(self, number: int) -> str:
        return self.photos[number].relative_to(self._source).as_posix()

    def _files(self, number: int) -> list[Path]:
        """The label file that the photograph would have in each split. Cameras reuse names."""
        photo = self.photos[number]
        mark = zlib.crc32(repr((self.name(number), photo.stat().st_size)).encode())
        return [self.folder / "labels" / split / f"{photo.stem}-{mark:08x}.txt" for split in _SPLITS]

    def objects(self, number: int) -> tuple[Annotation, ...] | None:
        """None if the photograph has not been labelled."""
        return next((read_labels(file, self.classes) for file in self._files(number) if file.exists()), None)

    def save(self, number: int, objects: Sequence[Annotation] | None) -> None:
        """Store a photograph's objects, or with None take it out again. A fifth go to validation."""
        files, photo = self._files(number), self.photos[number]
        file = next((file for file in files if file.exists()), None)
        if file is None:
            train, val = (len(list(each.parent.glob("*.txt"))) for each in files)
            file = files[train > 4 * val]
        common = photo.suffix.lower() in (".jpg", ".jpeg", ".png")
        copy = self.folder / "images" / file.parent.name / (file.stem + (photo.suffix if common else ".png"))
        if objects is None:
            copy.unlink(missing_ok=True)
            file.unlink(missing_ok=True)
            return
        if not file.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            if common:
                shutil.copyfile(photo, copy)
            else:
                write_image(copy, read_image(photo))
        write_labels(file, objects, self.classes)
