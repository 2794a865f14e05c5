"""A run's messages in an MCAP file, as JSON with schemas."""

import io
import os
import struct
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, cast

import msgspec
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from zstandard import ZstdError

from spaniel.errors import BadFileError
from spaniel.formats.messages import TOPICS, Message, Picture
from spaniel.formats.run_folder import FORMAT, check_format

_ENCODER = msgspec.json.Encoder(enc_hook=lambda numbers: numbers.tolist())
_MAGIC = b"\x89MCAP0\r\n"
_LARGEST_RECORD = 2**26


class _Patient:
    """A stream that writes only when flushed, and keeps whatever the disk refused for the next flush."""

    def __init__(self, path: Path) -> None:
        self.file, self._waiting, self._length = io.FileIO(path, "w"), bytearray(), 0

    def write(self, content: bytes) -> None:
        self._waiting += content
        self._length += len(content)

    def tell(self) -> int:
        return self._length

    def flush(self) -> None:
        while self._waiting:
            del self._waiting[: os.write(self.file.fileno(), self._waiting)]


class LogWriter:
    """Starts a log with the `earlier` messages. Any old file is replaced only once they are all written.

    What was added before a `flush` survives a crash. `flush` and `close` alone touch the disk.
    """

    def __init__(self, path: Path, earlier: Iterable[Message] = ()) -> None:
        self._path = path
        self._partial: Path | None = path.with_name(path.name + ".partial")
        self._stream = _Patient(self._partial)
        self._writer = Writer(cast(IO[Any], self._stream), chunk_size=2**18)
        self._writer.start(library=f"spaniel {version('spaniel')}")
        self._writer.add_metadata("spaniel", {"format": str(FORMAT)})
        self._channels = {kind: self._register(kind, topic) for kind, topic in TOPICS.items()}
        for message in earlier:
            self.add(message)

    def add(self, message: Message) -> None:
        time = max(round(message.t * 1e9), 0)
        self._writer.add_message(self._channels[type(message)], time, _ENCODER.encode(message), time)

    def flush(self) -> None:
        self._writer.flush()
        if self._partial is not None:
            self._partial.replace(self._path)
            self._partial = None

    def close(self) -> None:
        with self._stream.file:
            try:
                self.flush()
                self._writer.finish()
                self._stream.flush()
            finally:
                if self._partial is not None:
                    self._partial.unlink(missing_ok=True)

    def _register(self, kind: type[Message], topic: str) -> int:
        name = "foxglove.CompressedImage" if kind is Picture else f"spaniel.{kind.__name__}"
        definitions = msgspec.json.schema(kind)["$defs"]
        schema = _ENCODER.encode(_inlined(definitions[kind.__name__], definitions))
        return self._writer.register_channel(
            topic, "json", self._writer.register_schema(name, "jsonschema", schema)
        )


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """Foxglove follows no reference and no choice of types, and needs `items` in every array."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return _inlined(next(one for one in schema["anyOf"] if one.get("type") != "null"), definitions)
    if items := schema.get("prefixItems"):
        schema = {"type": "array", "items": items[0], "minItems": len(items), "maxItems": len(items)}
    return {key: _inlined(value, definitions) for key, value in schema.items()}


def read_log(path: Path) -> Iterator[Message]:
    """The messages, up to where a crash or damage cut the file. Topics of later releases are passed over."""
    decoders = {topic: msgspec.json.Decoder(kind) for kind, topic in TOPICS.items()}
    topics: dict[int, str] = {}
    stored_format = None
    for record in _records(path):
        if isinstance(record, records.Metadata) and record.name == "spaniel":
            stored_format = record.metadata.get("format")
        elif isinstance(record, records.Channel):
            check_format(path, stored_format)
            topics[record.id] = record.topic
        elif isinstance(record, records.Message) and (
            decoder := decoders.get(topics.get(record.channel_id, ""))
        ):
            try:
                yield decoder.decode(record.data)
            except msgspec.DecodeError:
                continue


def _records(path: Path) -> Iterator[records.McapRecord]:
    with path.open("rb") as file:
        if not _MAGIC.startswith(file.read(len(_MAGIC)).rstrip(b"\0")):
            raise BadFileError(path, "is not an MCAP file")
        file.seek(0)
        try:
            yield from StreamReader(file, validate_crcs=True, record_size_limit=_LARGEST_RECORD).records
        except (McapError, ZstdError, ValueError, struct.error, OverflowError, MemoryError):
            return
