"""Detectors by name."""

import re
from pathlib import Path

from spaniel.errors import BadFileError, SpanielError
from spaniel.perception.detection import Detector
from spaniel.plugins import resolve

_BUILT_IN = {"blobs": "spaniel.perception.blobs:BlobDetector"}


def load_detector(model: str | Path | None = None) -> Detector:
    """The detector that `model` names. It reports scores down to 0.05, and callers choose a threshold.

    Args:
        model: nothing, for the shipped network; an ONNX file from `spaniel train` or Ultralytics; a Hugging
            Face name such as facebook/detr-resnet-50, or a folder with such a model; "blobs"; or a
            `module:callable` that returns a `Detector`.
    """
    from spaniel.perception.onnx_models import SHIPPED, load_onnx

    name = str(SHIPPED if model is None else model)
    path = Path(name).expanduser()
    if name in _BUILT_IN or (re.fullmatch(r"[\w.]+:[\w.]+", name) and not path.exists()):
        detector: Detector = resolve("detector", name, _BUILT_IN)()
        if not (hasattr(detector, "detect") and hasattr(detector, "labels")):
            raise SpanielError(f'"{name}" must return a detector: an object with `labels` and `detect`.')
        return detector
    if path.suffix.lower() in (".pt", ".pth"):
        raise BadFileError(name, f"is a PyTorch file. Export it first: yolo export model={name} format=onnx")
    if path.is_file() or path.suffix.lower() == ".onnx":
        return load_onnx(path)
    if (path / "config.json").is_file() or (re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.exists()):
        from spaniel.perception.hugging_face import HuggingFaceDetector

        return HuggingFaceDetector(name)
    raise SpanielError(
        f'No model "{name}". Give an ONNX file, a Hugging Face name such as facebook/detr-resnet-50, '
        '"blobs" or module:callable.'
    )


def as_detector(model: str | Path | Detector | None) -> Detector:
    """The detector itself, or the one that it names."""
    return load_detector(model) if model is None or isinstance(model, str | Path) else model
