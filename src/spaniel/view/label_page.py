"""The server behind the labelling page. It listens on loopback, under an address that cannot be guessed."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Protocol

import cv2
import numpy as np
from pydantic import BaseModel, Field

from spaniel.errors import SpanielError, UnknownNameError
from spaniel.formats.annotations import Annotation, outline_of
from spaniel.formats.documents import checked
from spaniel.formats.images import read_image
from spaniel.formats.labelled_folder import LabelledFolder
from spaniel.geometry import Array
from spaniel.perception.network import shrunk

_SHOWN = 1600
_MOST_BYTES = 20_000_000
_Share = Annotated[float, Field(ge=0, le=1)]


class Outliner(Protocol):
    """`spaniel.perception.hugging_face.Sam` is one."""

    def encode(self, image: Array) -> Any: ...

    def masks(self, encoded: Any, prompt: list[float]) -> list[Array]: ...


class _Prompt(BaseModel):
    at: tuple[_Share, _Share] | tuple[_Share, _Share, _Share, _Share]


class _Object(BaseModel):
    label: str
    outline: list[tuple[_Share, _Share]] = Field(min_length=3)


class _Objects(BaseModel):
    objects: list[_Object] | None


def _corners(box: Array) -> Array:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


class LabelServer(ThreadingHTTPServer):
    """Coordinates, in both directions, are shares of the image's width and height."""

    def __init__(self, store: LabelledFolder, outliner: Outliner, port: int) -> None:
        self._store, self._outliner, self._saving = store, outliner, Lock()
        self._model = ThreadPoolExecutor(1)
        self._shown = 0
        self._image = lru_cache(4)(lambda number: shrunk(read_image(store.photos[number]), _SHOWN))
        self._encoded = lru_cache(4)(lambda number: outliner.encode(self._image(number)))
        self.secret = secrets.token_urlsafe(12)
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def server_close(self) -> None:
        super().server_close()
        self._model.shutdown(wait=False, cancel_futures=True)

    def answer(self, route: list[str], body: Any) -> tuple[str, bytes]:
        store = self._store
        match route:
            case [""]:
                return "text/html; charset=utf-8", Path(__file__).with_suffix(".html").read_bytes()
            case ["photos"]:
                photos = [
                    {"name": store.name(n), "done": store.objects(n) is not None}
                    for n in range(len(store.photos))
                ]
                result: Any = {"classes": store.classes, "photos": photos}
            case ["image", text]:
                self._shown = number = self._number(text)
                picture = cv2.imencode(".jpg", self._image(number)[..., ::-1])[1].tobytes()
                for soon in range(number, len(store.photos))[:2]:
                    self._model.submit(self._prepare, soon)
                return "image/jpeg", picture
            case ["outlines", text]:
                prompt = checked(_Prompt, body, "The prompt").at
                result = self._model.submit(self._outlines, self._number(text), prompt).result()
            case ["objects", text]:
                result = self._objects(self._number(text), body)
            case _:
                raise SpanielError("There is no such page.")
        return "application/json", json.dumps(result).encode()

    def _number(self, text: str) -> int:
        if not text.isdecimal() or int(text) >= len(self._store.photos):
            raise SpanielError(f"There is no photograph {text}.")
        return int(text)

    def _prepare(self, number: int) -> None:
        """Encoding takes seconds, so it is done while the user looks; but not for photographs skipped."""
        if number - self._shown in (0, 1):
            self._encoded(number)

    def _outlines(self, number: int, prompt: tuple[float, ...]) -> list[Any]:
        pixels = np.reshape(prompt, (-1, 2)) * self._image(number).shape[1::-1]
        masks = self._outliner.masks(self._encoded(number), pixels.ravel().tolist())
        outlines = [outline_of(mask, tolerance=0.7) for mask in masks if mask.any()]
        if len(prompt) == 4:  # For when the model fails, the last reading is the box as it was drawn.
            outlines.append(_corners(np.array(prompt)))
        return [outline.round(5).tolist() for outline in outlines]

    def _objects(self, number: int, body: Any) -> list[Any] | None:
        with self._saving:
            if body is not None:
                given = checked(_Objects, body, "The labels").objects
                for each in given or ():
                    if each.label not in self._store.classes:
                        raise UnknownNameError("class", each.label, self._store.classes)
                drawn = [Annotation.from_outline(each.label, np.array(each.outline)) for each in given or ()]
                self._store.save(number, None if given is None else drawn)
            if (objects := self._store.objects(number)) is None:
                return None
        return [
            {
                "label": each.label,
                "outline": (_corners(each.box) if each.outline is None else each.outline).tolist(),
            }
            for each in objects
        ]


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer

    def do_GET(self) -> None:
        secret, *route = self.path.removeprefix("/").split("/")
        try:
            if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
                raise SpanielError("Open the whole address that `spaniel label` printed.")
            if not 0 <= (length := int(self.headers.get("Content-Length", 0))) <= _MOST_BYTES:
                raise SpanielError("The request is too large.")
            status, (kind, content) = (
                200,
                self.server.answer(route, json.loads(self.rfile.read(length) or "null")),
            )
        except (SpanielError, OSError, ValueError) as error:
            status, kind, content = 400, "text/plain; charset=utf-8", str(error).encode(errors="replace")
        try:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            pass  # The user has moved on to another photograph.

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth printing."""
