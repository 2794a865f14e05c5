"""The latest state of a mission, in two files that are overwritten in turn, so that one is always whole.

A file is a header (magic, serial number, length and CRC-32) and then MessagePack.
"""

import os
import struct
import zlib
from pathlib import Path
from typing import Any

import msgspec

from spaniel.errors import BadFileError

_MAGIC = b"SPANIEL1"
_HEADER = struct.Struct("<8sQQI")
_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda number: number.item())


class Checkpoints:
    """With `durable`, each write reaches the disk before it returns, and so outlives a power cut."""

    def __init__(self, folder: Path, durable: bool = False) -> None:
        self._paths = [folder / "checkpoint.0", folder / "checkpoint.1"]
        self._durable = durable
        self._serial = max((serial for serial, _ in self._whole()), default=-1)

    def write(self, content: dict[str, Any], both: bool = False) -> None:
        """With `both`, the content survives the loss of either file."""
        body = _ENCODER.encode(content)
        checksum = zlib.crc32(body)
        for _ in range(1 + both):
            serial = self._serial + 1
            # Writing over the old bytes needs no new room on a full disk.
            with os.fdopen(os.open(self._paths[serial % 2], os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(_HEADER.pack(_MAGIC, serial, len(body), checksum))
                file.write(body)
                file.truncate()
                if self._durable:
                    os.fsync(file.fileno())
            self._serial = serial

    def read(self) -> dict[str, Any] | None:
        """The newest whole one, if there is any."""
        if not (whole := self._whole()):
            return None
        serial, body = max(whole)
        try:
            return msgspec.msgpack.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadFileError(self._paths[serial % 2], f"not a checkpoint ({error})") from error

    def _whole(self) -> list[tuple[int, bytes]]:
        whole = []
        for path in self._paths:
            content = path.read_bytes() if path.is_file() else b""
            if len(content) >= _HEADER.size:
                magic, serial, length, checksum = _HEADER.unpack_from(content)
                body = content[_HEADER.size : _HEADER.size + length]
                if (magic, len(body), zlib.crc32(body)) == (_MAGIC, length, checksum):
                    whole.append((serial, body))
        return whole
