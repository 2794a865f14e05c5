"""Reads bag files from front to back, without their index, as far as they go.

rosbags opens only whole files, and holds a ROS 1 bag's entire index in memory. Each function here yields
the messages of the wanted topics (all, for None), then raises `CutShortError` if the file was not whole.
"""

import bz2
import io
import itertools
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, normalize, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from spaniel.formats.ros_types import Channel

type Entry = tuple[Channel, int, bytes]
"""A message's channel, the nanosecond at which it was recorded, and its bytes."""
type Topics = Collection[str] | None

_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK, _MCAP_DATA_END = 3, 4, 5, 6, 15
_SQLITE_LEAF = 13


class CutShortError(Exception):
    """The file ends early, or part of it is damaged."""


def _inflate(data: bytes, compression: str) -> bytes:
    """As much of a chunk as its bytes give."""
    try:
        if compression == "bz2":
            return bz2.BZ2Decompressor().decompress(data)
        if compression == "lz4":
            return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data))
        if compression == "zstd":
            return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    except (OSError, RuntimeError, zstandard.ZstdError) as error:
        raise CutShortError from error
    return data


def _length(stream: BinaryIO) -> int:
    here, end = stream.tell(), stream.seek(0, io.SEEK_END)
    stream.seek(here)
    return end


def scan_ros1(path: Path, topics: Topics) -> Iterator[Entry]:
    with path.open("rb") as file:
        file.readline(16)
        try:
            header = Header.read(file, RecordType.BAGHEADER)
            file.seek(read_uint32(file), io.SEEK_CUR)
            yield from _ros1_records(file, {}, topics)
            if not 0 < header.get_uint64("index_pos") <= _length(file):
                raise CutShortError
        except (ReaderError, ValueError, IndexError) as error:
            raise CutShortError from error


def _ros1_records(stream: BinaryIO, channels: dict[int, Channel], topics: Topics) -> Iterator[Entry]:
    end, whole = _length(stream), True
    while stream.tell() < end:
        header, size = Header.read(stream), read_uint32(stream)
        kind, start = header.get_uint8("op"), stream.tell()
        if kind == RecordType.CHUNK:
            stream.seek(start + size)
            if not _ros1_skippable(stream, channels, topics):
                stream.seek(start)
                try:
                    chunk = _inflate(stream.read(min(size, end - start)), header.get_string("compression"))
                    yield from _ros1_records(io.BytesIO(chunk), channels, topics)
                except (CutShortError, ReaderError, ValueError):
                    whole = False
        if start + size > end:
            raise CutShortError
        if kind == RecordType.CONNECTION:
            stream.seek(start - 4)
            fields = Header.read(stream)
            name, topic = normalize_msgtype(fields.get_string("type")), normalize(header.get_string("topic"))
            definition = fields.get("message_definition", b"").decode(errors="replace")
            channels[header.get_uint32("conn")] = Channel(topic, name, definition, ros1=True)
        elif kind == RecordType.MSGDATA:
            channel = channels.get(header.get_uint32("conn"))
            if channel is not None and (topics is None or channel.topic in topics):
                yield channel, header.get_time("time"), stream.read(size)
        stream.seek(start + size)
    if not whole:
        raise CutShortError


def _ros1_skippable(stream: BinaryIO, channels: dict[int, Channel], topics: Topics) -> bool:
    """Whether the index records after a chunk show that it holds only known topics that are not wanted."""
    listed = False
    with suppress(ReaderError, ValueError):
        while topics is not None:
            header = Header.read(stream)
            if header.get_uint8("op") != RecordType.IDXDATA:
                return listed
            channel, listed = channels.get(header.get_uint32("conn")), True
            if channel is None or channel.topic in topics:
                break
            stream.seek(read_uint32(stream), io.SEEK_CUR)
    return False


def scan_mcap(path: Path, topics: Topics) -> Iterator[Entry]:
    schemas: dict[int, tuple[str, str]] = {}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        file.seek(8)
        try:
            for kind, body in _mcap_records(file):
                if kind == _MCAP_DATA_END:
                    return
                if kind == _MCAP_SCHEMA:
                    name, _, definition = _strings(body, 2, 3)
                    schemas[int.from_bytes(body[:2], "little")] = normalize_msgtype(name), definition
                elif kind == _MCAP_CHANNEL:
                    (number, schema), (topic, encoding) = (
                        struct.unpack_from("<HH", body),
                        _strings(body, 4, 2),
                    )
                    channels[number] = Channel(topic, *schemas.get(schema, ("", "")), ros1=encoding == "ros1")
                elif kind == _MCAP_MESSAGE:
                    number, _, time = struct.unpack_from("<HIQ", body)
                    if number in channels and (topics is None or channels[number].topic in topics):
                        yield channels[number], time, body[22:]
        except (struct.error, ValueError) as error:
            raise CutShortError from error
    raise CutShortError


def _mcap_records(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Whole records, with those of each chunk in its place. The end of the data comes only if all were."""
    end, whole = _length(stream), True
    while stream.tell() < end:
        kind, size = struct.unpack("<BQ", stream.read(9))
        body = stream.read(min(size, end - stream.tell()))
        if kind == _MCAP_CHUNK:
            try:
                (compression,) = _strings(body, 28, 1)
                yield from _mcap_records(io.BytesIO(_inflate(body[40 + len(compression) :], compression)))
            except (CutShortError, struct.error):
                whole = False
        elif len(body) < size or (kind == _MCAP_DATA_END and not whole):
            raise CutShortError
        else:
            yield kind, body


def _strings(body: bytes, offset: int, count: int) -> list[str]:
    texts = []
    for _ in range(count):
        (size,) = struct.unpack_from("<I", body, offset)
        texts.append(body[offset + 4 : offset + 4 + size].decode(errors="replace"))
        offset += 4 + size
    return texts


def scan_sqlite(path: Path, topics: Topics) -> Iterator[Entry]:
    """The tree that leads to a table's rows may be in the lost part, so its leaf pages are read directly."""
    channels = {
        number: channel
        for number, channel in _sqlite_channels(path).items()
        if topics is None or channel.topic in topics
    }
    with path.open("rb") as file:
        size = int.from_bytes(file.read(18)[16:], "big")
        size = 65536 if size < 512 else size
        for offset in range(size, _length(file) - size + 1, size):
            file.seek(offset)
            if (page := file.read(size))[0] == _SQLITE_LEAF:
                for cell in range(int.from_bytes(page[3:5], "big")):
                    entry = None
                    with suppress(IndexError, struct.error):
                        entry = _sqlite_message(
                            file, page, struct.unpack_from(">H", page, 8 + 2 * cell)[0], channels
                        )
                    if entry is not None:
                        yield entry
    raise CutShortError


def _sqlite_channels(path: Path) -> dict[int, Channel]:
    definitions: dict[str, str] = {}
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
            database.execute(
                "PRAGMA writable_schema = ON"
            )  # Lets it open a file shorter than its header says.
            with suppress(sqlite3.Error):
                query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
                definitions = dict(database.execute(query))
            rows = database.execute("SELECT id, name, type FROM topics")
            return {number: Channel(topic, name, definitions.get(name, "")) for number, topic, name in rows}
    except sqlite3.Error as error:
        raise CutShortError from error


def _sqlite_message(file: BinaryIO, page: bytes, at: int, channels: dict[int, Channel]) -> Entry | None:
    """The row in one cell, if it has the columns of a message: id, topic, time and data."""
    numbers = []
    for _ in range(7):  # The payload's size and the row's id, then its header: a size and four types.
        value, start = 0, at
        for at in itertools.count(start + 1):
            value = value << 7 | page[at - 1] & 127
            if page[at - 1] < 128:
                break
        numbers.append(value)
    total, _, head, id_type, topic_type, time_type, data_type = numbers
    widths = (0, 1, 2, 3, 4, 6, 8, 0, 0, 0)
    if (
        id_type
        or data_type % 2
        or total != head + widths[topic_type] + widths[time_type] + data_type // 2 - 6
    ):
        return None
    middle, data = at + widths[topic_type], at + widths[topic_type] + widths[time_type]
    channel = channels.get(int.from_bytes(page[at:middle], "big") or topic_type - 8)
    if channel is None:
        return None
    size, least = len(page), (len(page) - 12) * 32 // 255 - 23
    local = total if total <= size - 35 else least + (total - least) % (size - 4)
    local = least if local > size - 35 else local
    end = at - head + local
    pieces, following = [page[data:end]], page[end : end + 4]
    for left in range(total - local, 0, 4 - size):
        file.seek(max(int.from_bytes(following, "big") - 1, 0) * size)
        if len(overflow := file.read(size)) < size:
            return None
        following = overflow[:4]
        pieces.append(overflow[4 : 4 + left])
    return channel, int.from_bytes(page[middle:data], "big") or max(time_type - 8, 0), b"".join(pieces)
