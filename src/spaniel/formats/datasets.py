"""Reads labelled images in whichever layout they have."""

from pathlib import Path

from spaniel.errors import BadFileError
from spaniel.formats.annotations import DataSet
from spaniel.formats.coco import find_coco_files, read_coco
from spaniel.formats.yolo_folder import find_description, read_yolo


def read_dataset(source: str | Path) -> DataSet:
    """Read a YOLO, Roboflow, Darknet or COCO folder, or the YAML or JSON file that describes one."""
    source = Path(source)
    if not source.exists():
        raise BadFileError(source, "no such file or folder")
    if source.is_dir():
        files = [] if find_description(source) else find_coco_files(source)
        data = read_coco(source, files) if files else read_yolo(source)
    elif source.suffix.lower() == ".json":
        data = read_coco(source, [source])
    elif source.suffix.lower() in (".yaml", ".yml"):
        data = read_yolo(source)
    else:
        raise BadFileError(
            source, "expected a folder (unpack an archive first), a data.yaml or a COCO JSON file"
        )
    if not data.photos:
        raise BadFileError(source, "holds no images")
    if not any(photo.objects for photo in data.photos):
        raise BadFileError(
            source,
            f"none of its {len(data.photos)} images has a labelled object. Labels are read from YOLO text "
            "files, beside the images or under `labels`, or from COCO JSON. `spaniel label` makes them",
        )
    return data
