"""ROS 1 and ROS 2 bags in all their forms, as one stream of messages."""

import re
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import yaml
import zstandard
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from spaniel.errors import BadFileError, LimitError, SpanielError, UnknownNameError
from spaniel.formats import bag_scanning, ros_types
from spaniel.formats.bag_scanning import CutShortError, Entry, Topics
from spaniel.formats.ros_messages import stamp_of
from spaniel.formats.ros_types import Channel
from spaniel.geometry import Array

_BAG_FILE = re.compile(r"[^.].*\.(bag(\.active)?|(db3|mcap)(\.zstd?)?)", re.IGNORECASE)
_ZSTD = b"\x28\xb5\x2f\xfd"
_STORAGES: dict[bytes, tuple[Any, Callable[[Path, Topics], Iterator[Entry]]]] = {
    b"#ROSBAG V2.0": (None, bag_scanning.scan_ros1),
    b"\x89MCAP0": (McapReader, bag_scanning.scan_mcap),
    b"SQLite format 3": (Sqlite3Reader, bag_scanning.scan_sqlite),
}


def is_bag(path: str | Path) -> bool:
    """Whether a path is named like a bag file, or is a folder that holds one."""
    path = Path(path)
    if path.is_dir():
        return any(_BAG_FILE.fullmatch(file.name) for file in path.iterdir())
    return bool(_BAG_FILE.fullmatch(path.name)) or (path.name == "metadata.yaml" and is_bag(path.parent))


@dataclass(frozen=True)
class Message:
    topic: str
    received: int
    """Nanoseconds on the recorder's clock."""
    content: Any

    @property
    def stamp(self) -> int:
        """The header's stamp or, where that was left at zero, the time of receipt."""
        return stamp_of(self.content.header) or self.received


class _Part:
    """One file of a bag. rosbags reads it by its index; where that fails, it is scanned."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.name, self.damaged = path.name, False
        self._path = _plain_file(path, scratch)
        with self._path.open("rb") as file:
            start = file.read(16)
        known = [storage for magic, storage in _STORAGES.items() if start.startswith(magic)]
        if not known:
            raise BadFileError(path, "is not a ROS 1, SQLite or MCAP bag" if start else "is empty")
        self._reader, self._scan = known[0]

    def counts(self) -> Counter[tuple[str, str]]:
        """The number of messages, by topic and type."""
        counts: Counter[tuple[str, str]] = Counter()
        if (reader := self._opened()) is None:
            counts.update((channel.topic, channel.type) for channel, _, _ in self.entries(None))
        else:
            with closing(reader):
                for each in reader.connections:
                    counts[each.topic, each.msgtype] += each.msgcount
        return counts

    def entries(self, topics: Topics) -> Iterator[Entry]:
        latest = -1
        if (reader := self._opened()) is not None:
            wanted = [each for each in reader.connections if topics is None or each.topic in topics]
            channels = {each.id: Channel(each.topic, each.msgtype, each.msgdef.data) for each in wanted}
            # Damage surfaces as an error of whichever library meets it first.
            with closing(reader), suppress(Exception):
                for connection, latest, data in reader.messages(wanted) if wanted else ():
                    yield channels[connection.id], latest, data
                return
        try:
            yield from (entry for entry in self._scan(self._path, topics) if entry[1] > latest)
        except CutShortError:
            self.damaged = True

    def _opened(self) -> Any:
        if self._reader is not None:
            with suppress(Exception):
                reader = self._reader(self._path)
                reader.open()
                return reader
        return None


def _plain_file(path: Path, scratch: Path) -> Path:
    """The file itself, or a stand-in that is not compressed and includes SQLite's write-ahead log."""
    plain, log = scratch / f"part{sum(1 for _ in scratch.iterdir())}", path.with_name(path.name + "-wal")
    with path.open("rb") as file:
        compressed = file.read(4) == _ZSTD
        file.seek(0)
        if compressed:
            with plain.open("wb") as copy, suppress(zstandard.ZstdError):
                shutil.copyfileobj(
                    zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), copy
                )
            return plain
    if log.is_file() and log.stat().st_size:
        shutil.copyfile(path, plain)
        shutil.copyfile(log, f"{plain}-wal")
        with closing(sqlite3.connect(plain)) as database, suppress(sqlite3.Error):
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return plain
    if set("?#%") & set(str(path)):  # rosbags puts the path into a URI unquoted.
        plain.symlink_to(path.resolve())
        return plain
    return path


def _listed_files(folder: Path) -> list[Path]:
    """The files that a ROS 2 bag's metadata names. Nothing else in it is trusted: it is often stale."""
    try:
        metadata = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        return [
            folder / Path(name).name
            for name in metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        ]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []


def _files_of(folder: Path) -> list[Path]:
    if any(file.exists() for file in _listed_files(folder)):
        return _listed_files(folder)
    names = [file.name for file in folder.iterdir() if _BAG_FILE.fullmatch(file.name)]
    names = [name for name in names if not (name.endswith(".zstd") and name.removesuffix(".zstd") in names)]
    names.sort(key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    split = all(re.search(r"_\d+\.", name) for name in names)
    if len(names) > 1 and not (split and len({re.sub(r"\d+|\..*", "", name) for name in names}) == 1):
        raise BadFileError(folder, f"holds several recordings; name one of them: {', '.join(sorted(names))}")
    return [folder / name for name in names]


class Bag:
    """A bag file or folder, open for reading as often as needed, in constant memory.

    Attributes:
        types: the message type of each topic that has messages.
        counts: the number of messages on each.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).parent if Path(path).name == "metadata.yaml" else Path(path)
        self._scratch = TemporaryDirectory(prefix="spaniel-")
        self._parts: list[_Part] = []
        self._lost: list[str] = []
        self._undecoded: set[str] = set()
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        try:
            self._open(_files_of(self.path) if self.path.is_dir() else [self.path])
        except BaseException:
            self._scratch.cleanup()
            raise

    def _open(self, files: list[Path]) -> None:
        for file in files:
            try:
                self._parts.append(_Part(file, Path(self._scratch.name)))
            except (BadFileError, FileNotFoundError):
                if len(files) == 1:
                    raise
                self._lost.append(file.name)
        for part in self._parts:
            for (topic, kind), count in (+part.counts()).items():
                self.types[topic] = kind
                self.counts[topic] += count
        if not self.counts:
            raise BadFileError(self.path, " ".join(["holds no messages.", *self.damage]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    @property
    def damage(self) -> list[str]:
        """What has been found unreadable so far, in sentences."""
        return [
            *(
                f"{part.name} is truncated or damaged; what could be read was used."
                for part in self._parts
                if part.damaged
            ),
            *(f"{name}, a part of the bag, is missing or is no bag file." for name in self._lost),
            *(
                f"Messages on {topic} do not decode as {self.types[topic]}, and were left out."
                for topic in sorted(self._undecoded)
            ),
        ]

    def topics(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def named(self, name: str, kind: str, choices: Collection[str]) -> str:
        """The one of `choices` that a user means, with or without its leading slash."""
        for topic in choices:
            if topic.strip("/") == name.strip().strip("/"):
                return topic
        raise UnknownNameError(kind, name, choices or ["none in this bag"])

    def contents(self) -> str:
        """A sentence that lists the topics."""
        listed = [
            f"{topic} ({self.counts[topic]} {kind.rpartition('/')[2]})"
            for topic, kind in sorted(self.types.items())
        ]
        more = f" and {len(listed) - 20} more" if len(listed) > 20 else ""
        return " ".join([f"It holds: {', '.join(listed[:20])}{more}.", *self.damage])

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of some topics. Those of one topic come in the order in which they were recorded."""
        return self._decoded(self._parts, topics)

    def first(self, topic: str) -> Any:
        """The content of a topic's first readable message, or None."""
        return next((message.content for message in self.messages([topic])), None)

    def earlier_messages(self, topic: str) -> Iterator[Message]:
        """Where this is one file of a split bag, a latched topic's messages from the files before it."""
        listed = _listed_files(self.path.parent)
        for file in listed[: listed.index(self.path)] if self.path in listed else ():
            with suppress(BadFileError, FileNotFoundError):
                yield from self._decoded([_Part(file, Path(self._scratch.name))], [topic])

    def _decoded(self, parts: list[_Part], topics: Collection[str]) -> Iterator[Message]:
        for part in parts if topics else ():
            for channel, received, data in part.entries(set(topics)):
                if data[:4] == _ZSTD and not channel.ros1:
                    with suppress(zstandard.ZstdError):
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                if (content := ros_types.decode(channel, data)) is not None:
                    yield Message(channel.topic, received, content)
                elif channel.topic in self.types:
                    self._undecoded.add(channel.topic)


def bag_images(
    path: str | Path, topic: str | None = None, warn: Callable[[str], None] = lambda text: None
) -> Iterator[tuple[str, float, Array]]:
    """The topic, the stamp in seconds and the RGB or grey pixels of each picture. Depth is passed over.

    `warn` is told of whatever could not be read.
    """
    from spaniel.formats.ros_images import image_of, is_depth

    with Bag(path) as bag:
        topics = bag.topics(*ros_types.IMAGES)
        topics = [name for name in topics if (first := bag.first(name)) and not is_depth(name, first)]
        if not topics:
            raise BadFileError(path, f"has no camera images. {bag.contents()}")
        problems: dict[str, None] = {}
        read = 0
        for message in bag.messages(topics if topic is None else [bag.named(topic, "image topic", topics)]):
            try:
                image = image_of(message.content)
            except LimitError:
                raise
            except SpanielError as error:
                problems[f"{message.topic}: {error}."] = None
            else:
                read += 1
                yield message.topic, message.stamp / 1e9, image
        if not read:
            raise BadFileError(path, " ".join(["has no readable image.", *list(problems)[:5]]))
        for text in [*list(problems)[:5], *bag.damage]:
            warn(text)
