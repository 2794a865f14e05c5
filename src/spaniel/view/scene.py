"""A moment, drawn in 3D. Only what has changed since the last drawing is sent."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import viser

from spaniel.formats import messages
from spaniel.formats.messages import Book, Failure, MapTile, Marker
from spaniel.geometry import Array, Pose
from spaniel.manipulation.place import ZONE
from spaniel.view import moment as palette
from spaniel.view.moment import CELL_COLOURS, STATUS_COLOURS, Colour, Moment, cells, gap_colours

_HEIGHTS = {messages.UNSEEN: 0.0, messages.SEEN: 0.0, messages.LOW: 0.05, messages.WALL: 0.35}
_BOX_FACES = np.array([
    [4, 5, 6], [4, 6, 7], [0, 1, 5], [0, 5, 4],
    [1, 2, 6], [1, 6, 5], [2, 3, 7], [2, 7, 6], [3, 0, 4], [3, 4, 7],
])  # fmt: skip
"""The top first, and no bottom."""
_TRAIL_PIECE = 100
_PIN_HEIGHT, _PIN_RADIUS = 0.55, 0.12
_BOOK_DEPTH = 0.14
_TARGET, _MOVE = (60, 255, 90), (255, 220, 0)
_ARM = (255, 225, 110)
_LOCATED = (40, 190, 255), (150, 160, 170)
_NEAR_MIDDLE = 1.5
"""How far a followed robot gets from the middle of the view."""


class Scene:
    """One server's scene.

    Attributes:
        on_marker, on_book: if set before drawing, called from another thread when one is clicked.
    """

    def __init__(self, server: viser.ViserServer) -> None:
        self._server, self._scene = server, server.scene
        self.on_marker: Callable[[Marker], None] | None = None
        self.on_book: Callable[[int], None] | None = None
        self._root = self._scene.add_frame("/run", show_axes=False)
        self._T_view_run, self._framed = Pose(), 0.0
        self._drawn: dict[str, Any] = {}
        self._nodes: dict[str, Any] = {}
        self._groups: dict[str, set[str]] = {}
        self._scene.configure_default_lights(False)
        self._scene.configure_environment_map(None)
        self._scene.add_light_ambient("/ambient", intensity=1.7)
        self._scene.add_light_directional("/sun", intensity=1.7, position=(-2, -3, 6))
        self._scene.set_background_image(np.full((2, 2, 3), CELL_COLOURS[messages.UNKNOWN], np.uint8), "png")

    def draw(self, moment: Moment, failures: Sequence[Failure] = ()) -> None:
        start, robot, plan = moment.start, moment.robot, moment.plan
        with self._server.atomic():
            if self._changed("start", start):
                self._start(start)
            self._group("floor", {f"{x}_{y}": tile for (x, y), tile in moment.tiles.items()}, self._tile)
            pins = self._pin if start.kind == "mission" else self._ball
            shown = {str(one.id): one for one in moment.objects if one.status != "carried"}
            self._group("objects", shown, pins)
            self._group(
                "failures",
                {str(k): one for k, one in enumerate(failures) if one.position and one.cause != "discarded"},
                self._cross,
            )
            pieces = range(0, len(moment.trail) - 1, _TRAIL_PIECE)
            trail = {str(k): moment.trail[k : k + _TRAIL_PIECE + 1] for k in pieces}
            self._group(
                "trail", trail, lambda name, line: self._lines(name, _joined(line), palette.TRAIL, 2.5)
            )
            if robot and self._changed("robot", robot):
                self._robot(robot, start)
            if robot and self._changed(
                "load", load := [one.size for one in moment.objects if one.status == "carried"]
            ):
                self._nodes["load"].visible = bool(load)
            if plan and self._changed("plan", plan):
                self._lines("/run/path", _joined([(x, y, 0.05) for x, y in plan.path]), palette.PATH, 5)
                self._group("drop_off", {"ring": plan.drop_off}, self._drop_off)
            if self._changed("rays", rays := moment.rays()):
                self._arrows("/run/rays", rays, palette.RAY, 0.008 if start.kind == "mission" else None)
            if self._changed("crossings", moment.crossings):
                rows = np.reshape(moment.crossings.points if moment.crossings else (), (-1, 4))
                colours = gap_colours(rows[:, 3])
                self._scene.add_point_cloud(
                    "/run/crossings", rows[:, :3], colours, point_size=0.012, precision="float32"
                )
            if self._changed("shelf", shelf := moment.shelf):
                self._group(
                    "books", {str(k): book for k, book in enumerate(shelf.books if shelf else ())}, self._book
                )
                self._arrows("/run/move", shelf.arrows if shelf else [], _MOVE, 0.003)

    def show_all(self, moment: Moment, only_if_outgrown: bool = False) -> None:
        """Turn every camera to the whole of the scene."""
        places = self._T_view_run.apply(moment.places())
        low, high = np.percentile(places, (0.5, 99.5), axis=0)
        radius = max(float(np.linalg.norm(high - low)) / 2, 0.25)
        if only_if_outgrown and radius < 1.4 * self._framed:
            return
        self._framed = radius
        if moment.start.kind == "shelf" and moment.start.deck:
            deck = np.array(moment.start.deck)
            self.look_at(deck.mean(axis=0), np.array([-1.0, 0.3, 0.35]) * max(np.ptp(deck[:, 1]), 0.3) * 1.5)
        else:
            self.look_at((low + high) / 2, np.array([0.0, -1.6, 2.4]) * radius)

    def look_at(self, target: Array, offset: Array) -> None:
        cameras: list[Any] = [client.camera for client in self._server.get_clients().values()]
        for camera in (self._server.initial_camera, *cameras):
            camera.fov, camera.position, camera.look_at = math.radians(45), target + offset, target

    def look_at_place(self, place: Sequence[float]) -> None:
        self.look_at(self._T_view_run.apply(place), np.array([0.0, -5.5, 8.0]))

    def follow(self, moment: Moment) -> None:
        """Slide the scene under the camera, which leaves the operator free to orbit and zoom."""
        if moment.robot and moment.robot.body:
            away = self._T_view_run.apply(moment.robot.body) * (1, 1, 0)
            if (distance := float(np.linalg.norm(away))) > _NEAR_MIDDLE:
                self._place(self._T_view_run.shifted(away * (_NEAR_MIDDLE / distance - 1)))

    def on_floor(self, origin: Sequence[float], direction: Sequence[float]) -> Array | None:
        """Where the ray of a click meets the floor, in the run's frame."""
        if origin[2] * direction[2] >= 0:
            return None
        return self._T_view_run.inverse().apply(
            np.subtract(origin, np.multiply(direction, origin[2] / direction[2]))
        )

    def _place(self, T_view_run: Pose) -> None:
        self._T_view_run = T_view_run
        self._root.position, self._root.wxyz = T_view_run.position, T_view_run.wxyz

    def _changed(self, name: str, value: Any) -> bool:
        before, self._drawn[name] = self._drawn.get(name), value
        return before is not value and bool(before != value)

    def _group(self, group: str, members: dict[str, Any], draw: Callable[[str, Any], object]) -> None:
        named = {f"/run/{group}/{key}": member for key, member in members.items()}
        for name in self._groups.get(group, set()) - named.keys():
            self._scene.remove_by_name(name)
            for cache in (self._drawn, self._nodes):
                for key in [key for key in cache if f"{key}/".startswith(f"{name}/")]:
                    del cache[key]
        self._groups[group] = set(named)
        for name, member in named.items():
            if self._changed(name, member):
                draw(name, member)

    def _node(self, name: str, add: Callable[..., Any], **properties: Any) -> Any:
        """Add a node, or else update it in place, so that it does not flicker or lose a click."""
        if name not in self._nodes:
            self._nodes[name] = add(name, **properties)
        else:
            for key, value in properties.items():
                setattr(self._nodes[name], key, value)
        return self._nodes[name]

    def _lines(self, name: str, segments: Any, colour: Colour, pixels: float) -> None:
        points = np.reshape(np.asarray(segments, np.float32), (-1, 2, 3))
        self._scene.add_line_segments(name, points, colour, thickness=pixels, thickness_units="screen")

    def _arrows(self, name: str, arrows: Any, colour: Colour, radius: float | None) -> None:
        points = np.reshape(np.asarray(arrows, np.float32), (-1, 2, 3))
        if radius is None:
            radius = (
                0.002 * float(np.median(np.linalg.norm(points[:, 1] - points[:, 0], axis=1)))
                if len(points)
                else 1
            )
        self._scene.add_arrows(
            name, points, colour, shaft_radius=radius, head_radius=3.5 * radius, head_length=9 * radius
        )

    def _label(self, name: str, text: str, position: Any) -> None:
        self._node(name, self._scene.add_label, text=text, position=position, anchor="bottom-center")

    def _start(self, start: messages.Start) -> None:
        self._place(Pose.from_planar(0, 0, start.origin[2]))
        if start.kind == "mission":
            self.look_at(np.zeros(3), np.array([0.0, -6.5, 9.5]))
        if start.keep_out:
            fence = np.array([(x, y, 0.05) for x, y in start.keep_out])
            self._scene.add_point_cloud(
                "/run/fence", fence, STATUS_COLOURS["given up"], point_size=0.08, precision="float32"
            )
        if start.deck:
            self._lines("/run/deck", _joined([*start.deck, start.deck[0]]), CELL_COLOURS[messages.WALL], 3)
        self._node("/run/body", self._scene.add_frame, show_axes=False)
        self._nodes["load"] = self._scene.add_icosphere(
            "/run/body/load", 0.07, STATUS_COLOURS["carried"], visible=False
        )
        if start.footprint is not None:
            length, width = start.footprint
            self._scene.add_box("/run/body/trunk", palette.ROBOT, (0.85 * length, 0.55 * width, 0.2))
            self._scene.add_box(
                "/run/body/face", (35, 35, 40), (0.08, 0.45 * width, 0.16), position=(0.45 * length, 0, 0)
            )
            hips = [(x * length, y * width) for x in (-0.3, 0.32) for y in (-0.36, 0.36)]
            legs = [_joined([(x, y, 0), (x - 0.18, y, -0.26), (x, y, -0.5)]) for x, y in hips]
            self._scene.add_line_segments("/run/body/legs", np.vstack(legs), (45, 45, 52), thickness=0.07)

    def _robot(self, robot: messages.RobotPose, start: messages.Start) -> None:
        """The arm hangs from the body, since a browser shows a new pose sooner than a new shape."""
        x, y, z = robot.body or (0.0, 0.0, 0.0)
        body = Pose.from_planar(x, y, robot.yaw, z)
        self._node("/run/body", self._scene.add_frame, position=body.position, wxyz=body.wxyz)
        if len(robot.arm) > 1:
            points = body.inverse().apply(robot.arm).round(2 if start.kind == "mission" else 3)
            if self._changed("arm", points.tolist()):
                thickness = 0.08 if start.kind == "mission" else 0.02
                add = partial(self._scene.add_line_segments, colors=_ARM, thickness=thickness)
                self._node("/run/body/arm", add, points=_joined(points).astype(np.float32))
                self._nodes["load"].position = points[-1]

    def _tile(self, name: str, tile: MapTile) -> None:
        kinds = cells(tile)
        self._node(name, self._scene.add_frame, show_axes=False, position=(*tile.corner, 0))
        for kind, height in _HEIGHTS.items():
            if self._changed(f"{name}/{kind}", (kinds == kind).tobytes()):
                vertices, faces = _boxes(kinds == kind, tile.cell, height)
                self._scene.add_mesh_simple(
                    f"{name}/{kind}",
                    vertices,
                    faces,
                    color=CELL_COLOURS[kind],
                    flat_shading=True,
                    cast_shadow=False,
                    receive_shadow=False,
                )

    def _drop_off(self, name: str, place: tuple[float, float]) -> None:
        self._node(name, self._scene.add_frame, show_axes=False, position=(*place, 0.03))
        self._lines(f"{name}/edge", _circle(ZONE), palette.DROP_OFF, 5)
        self._label(f"{name}/label", "drop-off", (0, 0, 0.7))

    def _pin(self, name: str, marker: Marker) -> None:
        """The object, a ring of two sigmas, and above them a head that is large enough to click."""
        colour, (x, y, z) = STATUS_COLOURS.get(marker.status, palette.ROBOT), marker.position
        sphere = self._scene.add_icosphere
        self._node(name, self._scene.add_frame, show_axes=False, position=(x, y, 0))
        self._node(
            f"{name}/thing",
            sphere,
            radius=min(max(marker.size / 2, 0.04), 0.15),
            color=colour,
            position=(0, 0, z),
        )
        if marker.status == "delivered":
            return
        self._lines(
            f"{name}/sigma",
            [*_circle(2 * marker.sigma + marker.size / 2, 0.04), [(0, 0, z), (0, 0, _PIN_HEIGHT)]],
            colour,
            2,
        )
        new = f"{name}/head" not in self._nodes
        radius = _PIN_RADIUS * (0.7 if marker.status == "doubtful" else 1)
        head = self._node(f"{name}/head", sphere, radius=radius, color=colour, position=(0, 0, _PIN_HEIGHT))
        if new and (clicked := self.on_marker) is not None:
            head.on_click(lambda _: clicked(self._drawn.get(name, marker)))
        self._label(f"{name}/label", describe(marker), (0, 0, _PIN_HEIGHT + 2.2 * _PIN_RADIUS))

    def _ball(self, name: str, marker: Marker) -> None:
        colour, sphere = _LOCATED[marker.status == "doubtful"], self._scene.add_icosphere
        radius = max(marker.size / 2, 0.005)
        self._node(name, self._scene.add_frame, show_axes=False, position=marker.position)
        self._node(f"{name}/thing", sphere, radius=radius / 2, color=colour)
        self._node(f"{name}/sigma", sphere, radius=radius / 2 + 2 * marker.sigma, color=colour, opacity=0.2)
        self._label(f"{name}/label", describe(marker), (0, 0, radius))

    def _cross(self, name: str, failure: Failure) -> None:
        self._node(name, self._scene.add_frame, show_axes=False, position=failure.position)
        arms = [[(-0.2, side, 0.07), (0.2, -side, 0.07)] for side in (-0.2, 0.2)]
        self._lines(f"{name}/cross", arms, STATUS_COLOURS["given up"], 5)
        text = f"{failure.label}: {failure.cause.replace('_', ' ')}"
        self._node(
            f"{name}/label", self._scene.add_label, text=text, anchor="top-center", position=(0, 0, -0.25)
        )

    def _book(self, name: str, book: Book) -> None:
        spine = np.array(book.corners)
        inward = np.cross(spine[1] - spine[0], spine[3] - spine[0])
        inward /= np.linalg.norm(inward) + 1e-12
        spine += 0.03 * (spine[[1, 0, 3, 2]] - spine)
        vertices = np.vstack([spine + _BOOK_DEPTH * inward, spine]).astype(np.float32)
        self._node(name, self._scene.add_frame, show_axes=False)
        new = f"{name}/cover" not in self._nodes
        cover = self._node(
            f"{name}/cover",
            self._scene.add_mesh_simple,
            vertices=vertices,
            faces=_BOX_FACES.astype(np.uint32),
            color=book.colour,
            flat_shading=True,
            side="double",
        )
        if new and (clicked := self.on_book) is not None:
            cover.on_click(lambda _: clicked(int(name.rpartition("/")[2])))
        outline = _joined([*book.corners, book.corners[0]]) - 0.002 * inward
        self._lines(f"{name}/outline", outline if book.target else [], _TARGET, 5)


def describe(marker: Marker) -> str:
    if marker.status in ("discarded", "given up"):
        return f"{marker.label} ({marker.status})"
    return f"{marker.label}{'?' * (marker.status == 'doubtful')} ±{max(100 * marker.sigma, 1):.0f} cm"


def _joined(points: Any) -> Array:
    line = np.reshape(np.asarray(points, float), (-1, 3))
    return np.stack([line[:-1], line[1:]], axis=1)


def _circle(radius: float, z: float = 0.0) -> Array:
    angles = np.linspace(0, math.tau, 33)
    return _joined(np.column_stack([radius * np.cos(angles), radius * np.sin(angles), z + 0 * angles]))


def _boxes(mask: Array, cell: float, height: float) -> tuple[Array, Array]:
    """A mesh with one box, or one flat rectangle, for each run of cells in a row."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    x0, x1, y0, y1 = cell * edges[::2], cell * edges[1::2], cell * rows[::2], cell * (rows[::2] + 1)
    x1, y1 = x1 + cell / 50, y1 + cell / 50  # Boxes that merely touch show cracks.
    levels = (0.0, height) if height else (0.0,)
    corners = [(x, y, z + 0 * x) for z in levels for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
    faces = _BOX_FACES if height else _BOX_FACES[:2] - 4
    vertices = np.transpose(corners, (2, 0, 1)).reshape(-1, 3)
    return vertices, (faces + len(corners) * np.arange(len(x0))[:, None, None]).reshape(-1, 3)
