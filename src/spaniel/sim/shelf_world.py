"""The shelf scene: a bookcase, a UR5e on the floor, an eye camera on a boom, and a low table.

The world frame is the case frame.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from spaniel.errors import LimitError, SpanielError, UnknownNameError
from spaniel.geometry import Array, Intrinsics, Pose
from spaniel.manipulation.shelf.naming import ByColour, ByPhoto, ByPixel, ByPlace, Wanted
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK, Deck, Workcell
from spaniel.robot import Robot
from spaniel.robot.ur5e import JOINT_SPEED, JOINTS, UR5eKinematics
from spaniel.sim import bookcase
from spaniel.sim.arm import SimArm
from spaniel.sim.bookcase import ARRANGEMENTS, LAYOUTS, LOOKS, Look, Row, add_bookcase
from spaniel.sim.camera import CameraMount, SimCamera, calibration_error
from spaniel.sim.physics import Physics, new_scene
from spaniel.sim.renderer import Renderer
from spaniel.sim.shelf_referee import ShelfReferee, Verdict
from spaniel.sim.textures import add_material, random_texture
from spaniel.sim.ur5e import FINGERS, SimJaw, WristSensor, add_ur5e

EYE = CameraMount(
    "eye",
    "world",
    Pose.looking_at((-0.52, 0, 0.66), (0.02, 0, 0.4)),
    Intrinsics.centred(640, 480, 440),
    "rgbd",
)
"""It looks down over the arm, so that a withdrawn hand hides no book."""
DECK = Deck(
    Pose(position=np.array([0.0, 0.0, bookcase.DECKS[0]])),
    bookcase.WIDTH,
    bookcase.DECKS[1] - bookcase.DECKS[0] - bookcase.BOARD,
    bookcase.DEPTH,
)
T_WORLD_HOME = Pose(HAND_FACING_DECK, np.array([-0.13, 0.0, 0.24]))

_T_WORLD_BASE = Pose(position=np.array([-0.82, 0.0, 0.0]))
_ELBOW_UP = np.array([0.31, -2.22, -2.08, 1.16, 1.26, 1.57])
_HOME_OPENING = 0.045
_FIXTURES = {
    "post": ((-0.565, -0.815, 0.0), (-0.535, -0.785, 0.72)),
    "boom": ((-0.565, -0.785, 0.69), (-0.535, 0.015, 0.72)),
    "camera": ((-0.555, -0.045, 0.655), (-0.525, 0.045, 0.69)),
    "table": ((-1.0, 0.68, 0.0), (-0.58, 0.95, 0.15)),
}
WORKCELL = Workcell(DECK, 0.0, tuple(_FIXTURES.values()), Pose.from_planar(-0.72, 0.68, math.pi / 2, 0.15))


@dataclass(frozen=True)
class ShelfScene:
    """Which shelf to simulate."""

    books: int = 12
    look: str = "library"
    layout: str = "front"
    arrangement: str = "closed"
    seed: int = 0
    twins: int = 0
    """How many other books in the row have the designated book's colour."""

    def __post_init__(self) -> None:
        for kind, choices in (("look", LOOKS), ("layout", LAYOUTS), ("arrangement", ARRANGEMENTS)):
            if getattr(self, kind) not in choices:
                raise UnknownNameError(kind, getattr(self, kind), choices)
        for name, least in (("books", 1), ("seed", 0), ("twins", 0)):
            if getattr(self, name) < least:
                raise SpanielError(f"--{name} is {getattr(self, name)}, but must be at least {least}.")
        if self.books > bookcase.MAX_BOOKS:
            raise LimitError("The deck", self.books, bookcase.MAX_BOOKS, "books")
        if self.twins >= self.books:
            raise SpanielError(f"--twins is {self.twins}, but must be fewer than the {self.books} books.")


class ShelfWorld:
    """One scene at rest, with its robot and referee.

    A book that is wanted by colour is given that colour, and one wanted by a photograph is printed with it.
    It stands between two others where the row allows. The book at a wanted place is red, and a pixel
    designates whatever stands there in the scene of a red book.

    Attributes:
        target: the designated book's place in `row`, counted from 0.
    """

    workcell = WORKCELL

    def __init__(self, scene: ShelfScene, wanted: Wanted) -> None:
        rng, noise = np.random.default_rng([scene.seed, scene.books]).spawn(2)
        spec = new_scene()
        _add_room(spec, rng, LOOKS[scene.look])
        rows, self.target = plan_rows(scene, wanted, rng)
        reserved = set(rows[0].paint.values())
        self.row = add_bookcase(spec, rng, scene.look, rows=rows, reserved=reserved).rows[0]
        add_ur5e(spec, _T_WORLD_BASE)
        self.physics = physics = Physics(spec.compile())
        self.renderer = Renderer(physics.model, LOOKS[scene.look].lighting)
        sensor = WristSensor(physics, noise)
        self.robot = self._start_robot(sensor, noise)
        physics.sleep(0.4)
        if isinstance(wanted, ByPixel):
            self.target = self._book_at(wanted)
        self._referee = ShelfReferee(physics, self.row, self.target, sensor.true_peak, "table")

    def verdict(self) -> Verdict:
        return self._referee.verdict()

    def _start_robot(self, sensor: WristSensor, rng: np.random.Generator) -> Robot:
        physics, kinematics = self.physics, UR5eKinematics()
        home = kinematics.inverse(_T_WORLD_BASE.inverse() @ T_WORLD_HOME, _ELBOW_UP)
        assert home is not None
        for name, value in zip((*JOINTS, *FINGERS), (*home, *[_HOME_OPENING / 2] * 2), strict=True):
            physics.data.joint(name).qpos[0] = value
        physics.data.act[:] = home
        mujoco.mj_forward(physics.model, physics.data)
        eye = SimCamera(physics, self.renderer, EYE, rng)
        eye.T_camera_believed = calibration_error(rng)
        arm = SimArm(physics, kinematics, JOINTS, lambda: _T_WORLD_BASE, JOINT_SPEED, sensor)
        return Robot(physics, arm, SimJaw(physics), {EYE.name: eye}, force_sensor=sensor)

    def _book_at(self, pixel: ByPixel) -> int:
        pixel.check_inside(EYE.intrinsics)
        geoms = self.renderer.render(self.physics.data, EYE.intrinsics, EYE.T_mount_camera, False).geoms
        name = self.physics.model.geom(max(int(geoms[int(pixel.y), int(pixel.x)]), 0)).name
        for place, book in enumerate(self.row):
            if name == book.spine:
                return place
        raise SpanielError(
            f"Pixel {pixel.x:g},{pixel.y:g} is on no spine of the working row. A run's eye.png shows the row."
        )


def plan_rows(scene: ShelfScene, wanted: Wanted, rng: np.random.Generator) -> tuple[list[Row], int]:
    """The rows from the working one upwards, and the designated book's place in the first."""
    inner = scene.books > 2
    target = int(rng.integers(inner, scene.books - inner))
    if scene.arrangement == "leaning":
        target = int(rng.integers(max(scene.books - 6, 0), scene.books))
    if isinstance(wanted, ByPlace):
        if abs(wanted.place) > scene.books:
            raise SpanielError(f"There is no place {wanted.place} in a row of {scene.books} books.")
        target = wanted.index % scene.books
    twins = rng.permutation(np.delete(np.arange(scene.books), target))[: scene.twins].tolist()
    colour = wanted.colour if isinstance(wanted, ByColour) else "red"
    prints = {target: wanted.upright()} if isinstance(wanted, ByPhoto) else {}
    paint = dict.fromkeys([target, *twins], colour)
    working = Row(scene.books, scene.layout, scene.arrangement, True, paint, prints)
    above = [int(count) for count in rng.integers(12, 23, 2)]
    decoy = {int(rng.integers(above[0])): colour} if rng.random() < 0.5 else {}
    return [working, Row(above[0], paint=decoy), Row(above[1])], target


def _add_room(spec: mujoco.MjSpec, rng: np.random.Generator, look: Look) -> None:
    def add_block(name: str, low: Array, high: Array, material: str) -> None:
        box = mujoco.mjtGeom.mjGEOM_BOX
        spec.worldbody.add_geom(
            name=name, type=box, pos=(low + high) / 2, size=(high - low) / 2, material=material
        )

    floor = add_material(spec, random_texture(rng, np.array(look.floor), 0.12, printed=False), per_metre=1.0)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), material=floor)
    behind = bookcase.DEPTH + 2 * bookcase.BOARD
    add_block(
        "wall", np.array([behind, -6, 0]), np.array([0.5, 6, 3]), add_material(spec, np.array(look.wall))
    )
    for name, (low, high) in _FIXTURES.items():
        colour = look.boards if name == "table" else (0.2, 0.2, 0.22)
        add_block(name, np.array(low), np.array(high), add_material(spec, np.array(colour), 0.2))
