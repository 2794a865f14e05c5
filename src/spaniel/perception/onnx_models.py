"""Opens an ONNX file as the kind of detector that its metadata says it is."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spaniel.errors import BadFileError
from spaniel.perception.detection import Detector
from spaniel.perception.network import Card, NetworkDetector

SHIPPED = Path(__file__).with_name("spaniel.onnx")


def open_session(path: Path) -> Any:
    """An ONNX Runtime session on the CPU, with as many threads as OMP_NUM_THREADS says, if it is set."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read once, on import.
    import onnxruntime

    if not path.is_file():
        raise BadFileError(path, "no such model file")
    options = onnxruntime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise BadFileError(path, f"not an ONNX model that can be run ({str(error).strip()})") from error


def load_onnx(path: Path) -> Detector:
    session = open_session(path)
    metadata = session.get_modelmeta().custom_metadata_map
    if "spaniel" in metadata:
        try:
            return NetworkDetector(session, Card.model_validate_json(metadata["spaniel"]))
        except ValidationError as error:
            raise BadFileError(path, "its metadata is damaged") from error
    from spaniel.perception.yolo import YoloDetector

    return YoloDetector(session, path)
