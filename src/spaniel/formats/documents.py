"""Small YAML and JSON files, read into checked models."""

import difflib
import json
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from spaniel.errors import BadFileError, LimitError, SpanielError

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last value."""

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases let a small file stand for an endless one."""
        waiting, count = [node], 0
        while waiting:
            if count > MAX_BYTES // 2:
                raise yaml.MarkedYAMLError(
                    problem=f"its aliases unfold past the limit of {MAX_BYTES:,} bytes"
                )
            if isinstance(inner := waiting.pop(), yaml.CollectionNode):
                waiting += chain(*inner.value) if isinstance(inner, yaml.MappingNode) else inner.value
                count += len(inner.value)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in names:
                    raise yaml.MarkedYAMLError(
                        problem=f'"{key.value}" is given twice', problem_mark=key.start_mark
                    )
                names.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file; none if it is empty."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise LimitError(str(path), size, MAX_BYTES, "bytes")
        # `ros2 topic echo` ends with "---", which starts an empty document.
        content, *more = [one for one in yaml.load_all(path.read_bytes(), _Loader) if one is not None] or [
            None
        ]
        if more:
            raise BadFileError(path, f'holds {1 + len(more)} documents, parted by "---"; keep one')
    except OSError as error:
        raise BadFileError(path, error.strerror or str(error)) from error
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        pasted = "; it holds no-break spaces, as text from a web page does" * (
            b"\xc2\xa0" in path.read_bytes()
        )
        raise BadFileError(path, f"{where}{error.problem}{pasted}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BadFileError(path, f"not YAML in UTF-8 ({str(error).splitlines()[0]})") from error
    if content is not None and not isinstance(content, dict):
        raise BadFileError(path, 'expected lines of "key: value"')
    return content or {}


def checked[Model: BaseModel](model: type[Model], values: Any, source: object) -> Model:
    """Build `model`, or raise an error that names `source` and each wrong key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:5]:
            key = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                alike = difflib.get_close_matches(key, list(model.model_fields), 1)
                hint = f'did you mean "{alike[0]}"?' if alike else f"keys: {', '.join(model.model_fields)}"
                problems.append(f'unknown key "{key}" ({hint})')
            elif problem["type"] == "missing":
                problems.append(f'"{key}" is missing')
            elif key and isinstance(problem["input"], str | int | float | None):
                problems.append(f'"{key}" is {problem["input"]!r:.60}: {message}')
            else:
                problems.append(f'"{key}": {message}' if key else message)
        raise SpanielError(f"{source}: {'; '.join(problems)}") from None


def read_json(path: Path) -> dict[str, Any]:
    """The keys and values of a JSON file."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise BadFileError(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        raise BadFileError(path, f"not JSON ({error})") from error
    if not isinstance(content, dict):
        raise BadFileError(path, "expected a JSON object")
    return content


def write_json(path: Path, content: Any) -> None:
    """Write a JSON file whole or not at all."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    partial.replace(path)
