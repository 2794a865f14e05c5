"""What a Spot has and lacks for a mission, found without a lease and without moving it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from bosdyn.api.robot_state_pb2 import PowerState
from bosdyn.client.estop import EstopClient
from bosdyn.client.ray_cast import RayCastClient

from spaniel.drivers.finding import Finding
from spaniel.drivers.spot.cameras import DEPTH_SOURCES, VISUAL_SOURCES, SpotCamera, sources_of
from spaniel.drivers.spot.control import held_by, lease_owner, state_of
from spaniel.drivers.spot.link import SLOW_SECONDS
from spaniel.drivers.spot.senses import require_grids
from spaniel.drivers.spot.session import Session, SpotError, explained
from spaniel.drivers.spot.state import estop_of, fault_of
from spaniel.formats.spot_messages import WORLD, seconds_of, transform

_NEEDED = ("lease", "power", "robot-command", "robot-state", "image", "manipulation", "local-grid-service")
_LOW_BATTERY = 600.0
type _Verdict = tuple[str, str]


def findings(session: Session) -> Iterator[Finding]:
    """Stops early only where nothing further can be asked."""
    for name, probe in (("robot", _robot), ("login", _login), ("time sync", _time_sync)):
        yield (finding := _tried(name, partial(probe, session)))
        if finding.verdict == "missing":
            return
    probes = (_services, _link, _arm, _estop, _faults, _lease, _battery, _ray_cast, _local_grid)
    for probe in probes:
        name = probe.__name__.strip("_").replace("_", " ").replace("estop", "e-stop")
        yield _tried(name, partial(probe, session))
    for names in (VISUAL_SOURCES, DEPTH_SOURCES):
        for name, source in names.items():
            yield _tried(source, partial(_camera, session, name, source))


def _tried(name: str, probe: Callable[[], _Verdict]) -> Finding:
    try:
        with explained(f"check the {name}"):
            return Finding(name, *probe())
    except SpotError as error:
        return Finding(name, "missing", str(error))


def _robot(session: Session) -> _Verdict:
    id = session.identify()
    version = id.software_release.version
    software = f"{version.major_version}.{version.minor_version}.{version.patch_level}"
    return "ok", f"{id.nickname or id.serial_number} at {session.address}, software {software}"


def _login(session: Session) -> _Verdict:
    session.log_in()
    return "ok", "accepted"


def _time_sync(session: Session) -> _Verdict:
    session.synchronize()
    return "ok", f"the robot's clock is {session.skew():+.3f} s from ours"


def _services(session: Session) -> _Verdict:
    missing = [name for name in _NEEDED if name not in session.services]
    return ("missing", f"The robot does not list {', '.join(missing)}.") if missing else ("ok", "all listed")


def _link(session: Session) -> _Verdict:
    times = [session.local.now()]
    for _ in range(9):
        state_of(session)
        times.append(session.local.now())
    seconds = float(np.median(np.diff(times)))
    detail = f"a reply takes {1000 * seconds:.0f} ms"
    return (
        ("warning", f"{detail}, so the robot will walk at half speed")
        if seconds > SLOW_SECONDS
        else ("ok", detail)
    )


def _arm(session: Session) -> _Verdict:
    if not (state := state_of(session)).HasField("manipulator_state"):
        return "missing", "This Spot has no arm."
    holding = state.manipulator_state.is_gripper_holding_item
    return ("warning", "the claw holds something, which a new mission drops") if holding else ("ok", "fitted")


def _estop(session: Session) -> _Verdict:
    if pressed := estop_of(state_of(session)):
        return "missing", pressed
    status = session.client(EstopClient).get_status(timeout=session.patience.connecting)
    if names := [each.endpoint.name for each in status.endpoints]:
        return "ok", f"held by {', '.join(names)}"
    return "warning", "nobody holds a software e-stop; start one, or keep the tablet in hand"


def _faults(session: Session) -> _Verdict:
    fault = fault_of(state_of(session))
    return ("missing", fault) if fault else ("ok", "none")


def _lease(session: Session) -> _Verdict:
    owner = lease_owner(session)
    return ("missing", held_by(owner)) if owner else ("ok", "free")


def _battery(session: Session) -> _Verdict:
    power = state_of(session).power_state
    if power.shore_power_state == PowerState.SHORE_POWER_STATE_ON:
        return "missing", "The robot is on shore power or its dock. Unplug or undock it."
    seconds = seconds_of(power.locomotion_estimated_runtime)
    return "warning" if seconds < _LOW_BATTERY else "ok", f"{seconds / 60:.0f} minutes left"


def _ray_cast(session: Session) -> _Verdict:
    if RayCastClient.default_service_name not in session.services:
        return "warning", "not listed, so objects are placed by rays and the floor alone"
    body = transform(state_of(session).kinematic_state.transforms_snapshot, WORLD, "body")
    ray = body.apply([0.6, 0, 0]), body.rotation @ (0.7, 0, -0.7)
    reply = session.client(RayCastClient).raycast(
        *ray, [], frame_name=WORLD, timeout=session.patience.connecting
    )
    if not reply.hits:
        return "warning", "a ray at the floor hit nothing"
    return "ok", f"a ray at the floor hit at {reply.hits[0].distance_meters:.2f} m"


def _local_grid(session: Session) -> _Verdict:
    require_grids(session)
    return "ok", "shows drops"


def _camera(session: Session, name: str, source: str) -> _Verdict:
    if source not in (sources := sources_of(session)):
        return "missing" if name == "hand" or source.endswith("depth") else "warning", "not listed"
    if (frame := SpotCamera(session, name, sources[source]).capture()) is None:
        return "missing", "gives no second image"
    size, age = sources[source], session.local.now() + session.skew() - frame.time
    detail = f"{size.cols} x {size.rows}, {1000 * age:.0f} ms old"
    if frame.depth is None:
        assert frame.image is not None
        return "ok", f"{detail}, {'colour' if frame.image.ndim == 3 else 'grey'}"
    valid = float((frame.depth > 0).mean())
    return "warning" if valid < 0.05 and name != "hand" else "ok", f"{detail}, {valid:.0%} valid"
