"""One tick's sensing: depth into the floor map, and images into the object map."""

import math
from collections.abc import Callable, Collection

import numpy as np

from spaniel.geometry import Array, Pose
from spaniel.manipulation.grasp import LEAST_SCORE
from spaniel.mission.events import Listener, Looked
from spaniel.mission.orders import Methods
from spaniel.mission.second_look import second_look
from spaniel.mission.state import MissionState
from spaniel.navigation.scan import scan_of
from spaniel.navigation.sight import MOST_BLUR, in_line_of_sight, in_view
from spaniel.perception.detection import Detection, Detector, drop_at_edges
from spaniel.perception.upright import detect_in_part
from spaniel.robot import Camera, Frame, Robot

_EXPOSURE_SECONDS = 0.01
_DEPTH_SECONDS = (0.2, 0.3, 0.6, 1.0)
"""Between depth frames of a camera that faces the way of travel, fast and slow; of any other; while standing."""
_NEW_VIEW = {True: (0.45, 0.3, 0.6), False: (0.6, 0.45, 1.5)}
"""The metres, radians or seconds after which the hand camera, and a body camera, may have news."""
_WORTH_A_FRAME = 12
"""Unseen cells. Fewer earn a frame only after twice the wait."""
_QUIET_SECONDS = 0.15
"""Between two questions to the map about one camera."""
_MOST_DRIFT = 0.06
"""Back at a place, the pose is matched to the walls there, however long the walk was."""
_SURELY_OTHER = 0.6
"""The score at which a look-alike's box counts."""
_STRIP = 32
_ARM_RADIUS = 0.3
_FOOTING_SECONDS, _FOOTING_RADIUS = 0.5, 1.5


class Senses:
    """Spends frames only where they can tell something new.

    Attributes:
        arm_busy: whether the arm is out at work, where its camera shows no floor and others show the arm.
        seeking_books: whether upright surfaces are searched as well as the floor.
        unsafe: points (N, 2) around the drops and bad ground that the robot has reported.
    """

    def __init__(
        self,
        robot: Robot,
        state: MissionState,
        methods: Methods,
        labels: Collection[str],
        watched: Callable[[], Array],
        emit: Listener,
    ) -> None:
        """`watched` gives the places (N, 3) that are worth a frame even on floor that was seen."""
        self._robot, self._state, self._labels = robot, state, labels
        self._detector = methods.scout or methods.detector
        self._look_alikes = set(self._detector.labels) - set(methods.detector.labels)
        self._watched, self._emit = watched, emit
        self.arm_busy = self.seeking_books = False
        self.unsafe: Array = np.empty((0, 2))
        self._footing_read = -math.inf
        self._depth_cameras = {
            name: camera for name, camera in robot.depth_cameras.items() if not camera.on_hand
        }
        self._scanned = dict.fromkeys(self._depth_cameras, -math.inf)
        self._looked: dict[str, tuple[float, Pose]] = {}
        self._quiet_until: dict[str, float] = {}
        self._before: dict[str, tuple[float, Pose]] = {}

    def blind_for(self, heading: float) -> float:
        """The seconds since any depth camera that faces this way, in the body frame, last gave a frame."""
        way = np.array([math.cos(heading), math.sin(heading), 0.0])
        times = [
            self._scanned[name]
            for name, camera in self._depth_cameras.items()
            if camera.T_mount_camera.rotation[:, 2] @ way > 0.55
        ]
        return self._robot.clock.now() - max(times, default=math.inf)

    def scan(self) -> None:
        assert self._robot.base is not None
        base, now, floor = self._robot.base.state(), self._robot.clock.now(), self._state.floor
        self._read_footing(base.T_world_body.position[:2], now)
        travel, moving = base.velocity * (1, 1, 0), np.abs(base.velocity).max() > 0.05
        fast = 0.85 * self._robot.base.speeds.forward
        hand = self._robot.arm.state().T_world_hand.position if self.arm_busy else None
        for name, camera in self._depth_cameras.items():
            facing = base.T_world_body.rotation @ camera.T_mount_camera.rotation[:, 2]
            leading = facing @ travel > 0.5 * math.hypot(*travel) or abs(base.velocity[2]) > 0.5
            pace = 3 if not moving else 2 if not leading else int(math.hypot(*travel) < fast)
            if now - self._scanned[name] < _DEPTH_SECONDS[pace] - 1e-6:
                continue
            if (frame := camera.capture()) is None:
                continue
            self._scanned[name] = now
            if hand is not None and facing @ (hand - frame.T_world_camera.position) > -_ARM_RADIUS:
                continue
            scan = scan_of(frame, base.floor, camera.T_mount_camera, self._robot.base.footprint)
            self._state.drift.correct(scan, floor)
            floor.add(scan)
            if self.seeking_books:
                self._state.faces.add(scan)

    def _read_footing(self, place: Array, now: float) -> None:
        if self._robot.footing is None or now - self._footing_read < _FOOTING_SECONDS:
            return
        if (points := self._robot.footing.unsafe()) is not None:
            near = np.linalg.norm(points[:, :2] - place, axis=1) <= _FOOTING_RADIUS
            far = np.linalg.norm(self.unsafe - place, axis=1) > _FOOTING_RADIUS
            self.unsafe, self._footing_read = np.vstack([self.unsafe[far], points[near, :2]]), now

    def look(self, cameras: Collection[str]) -> None:
        if self.arm_busy:
            return
        arm, now, watched = self._robot.arm.state(), self._robot.clock.now(), self._watched()
        for name in cameras:
            camera = self._robot.camera(name)
            pose = (arm.T_world_hand if camera.on_hand else arm.T_world_body) @ camera.T_mount_camera
            before, self._before[name] = self._before.get(name), (now, pose)
            if camera.on_hand and not self._hand_sees():
                continue
            if before and _blur(camera, before[1], pose, now - before[0]) > MOST_BLUR - 1:
                continue
            if self._has_news(name, camera, pose, watched):
                self._detect(name, camera, pose)

    def _hand_sees(self) -> bool:
        gripper = self._robot.gripper
        return gripper.state().opening > 0.8 * gripper.shape.max_opening

    def _has_news(self, name: str, camera: Camera, pose: Pose, watched: Array) -> bool:
        then, there = self._looked.get(name, (-math.inf, pose))
        metres, radians, seconds = _NEW_VIEW[camera.on_hand]
        waited = max(
            pose.distance_to(there) / metres,
            pose.angle_to(there) / radians,
            (self._robot.clock.now() - then) / seconds,
        )
        if waited < 0.5:
            return False
        floor = self._state.floor
        if len(watched):
            watched = watched[in_view(watched, camera.intrinsics, pose)[0]]
            if in_line_of_sight(floor.grid, floor.transparent(), pose.position, watched).any():
                return True
        if waited < 1 or self._robot.clock.now() < self._quiet_until.get(name, -math.inf):
            return False
        self._quiet_until[name] = self._robot.clock.now() + _QUIET_SECONDS
        return len(floor.unseen_in_view(camera.intrinsics, pose)[0]) >= (_WORTH_A_FRAME if waited < 2 else 1)

    def _detect(self, name: str, camera: Camera, pose: Pose) -> None:
        if (frame := camera.capture()) is None:
            return
        self._looked[name] = self._robot.clock.now(), pose
        found = drop_at_edges(_detect_on_floor(self._detector, frame), frame.intrinsics)
        if camera.on_hand and frame.image is not None:
            more = second_look(self._detector, frame, self._state.floor, found)
            found = more + [
                one for one in found if all(math.dist(one.centre, new.centre) > 12 for new in more)
            ]
        others = [one for one in found if one.label in self._look_alikes and one.score >= _SURELY_OTHER]
        found = [one for one in found if one.label in self._labels and one.score >= LEAST_SCORE]
        state, caster = self._state, self._robot.ray_caster
        cast = caster.cast if caster else None
        state.objects.observe(frame, found + others, cast, floor=state.floor.floor, most_drift=_MOST_DRIFT)
        state.floor.mark_seen(frame.intrinsics, frame.T_world_camera)
        entries = state.objects.objects(confirmed_only=False)
        self._emit(Looked(frame, found, [entry for entry in entries if entry.label in self._labels]))


def _detect_on_floor(detector: Detector, frame: Frame) -> list[Detection]:
    """Spare the detector the part of a level camera's image that lies above the horizon."""
    lens = frame.intrinsics
    columns, rows = np.meshgrid(np.arange(0, lens.width, _STRIP), np.arange(0, lens.height, _STRIP))
    rays = lens.unproject(np.dstack([columns, rows]) + _STRIP / 2)
    if frame.image is None or not (below := rays @ frame.T_world_camera.rotation[2] < 0).any():
        return []
    down, across = (
        slice(int(each[below].min()), int(each[below].max()) + _STRIP) for each in (rows, columns)
    )
    return detect_in_part(detector, frame, (down, across))


def _blur(camera: Camera, before: Pose, after: Pose, seconds: float) -> float:
    """The pixels that floor at the image's centre, some 1.5 m away, moves during an exposure."""
    x, y, z = after.inverse().apply(before.apply([0.0, 0.0, 1.5])).tolist()
    return math.hypot(x, y) / max(z, 0.1) * camera.intrinsics.fx * _EXPOSURE_SECONDS / max(seconds, 1e-3)
