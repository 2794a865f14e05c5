"""Taking control of a Spot, and handing it back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import bosdyn.client
from bosdyn.api import power_pb2
from bosdyn.api.basic_command_pb2 import StandCommand
from bosdyn.api.robot_state_pb2 import ManipulatorState
from bosdyn.client import lease
from bosdyn.client.keepalive import KeepaliveClient
from bosdyn.client.power import PowerClient
from bosdyn.client.ray_cast import RayCastClient
from bosdyn.client.robot_state import RobotStateClient

from spaniel.drivers.spot.arm import SpotArm, SpotClaw
from spaniel.drivers.spot.base import SpotBase
from spaniel.drivers.spot.cameras import DEPTH_SOURCES, VISUAL_SOURCES, SpotCamera, sources_of
from spaniel.drivers.spot.commands import Command
from spaniel.drivers.spot.link import Link
from spaniel.drivers.spot.picker import SpotPicker
from spaniel.drivers.spot.senses import SpotBattery, SpotFooting, SpotRayCaster
from spaniel.drivers.spot.session import CLIENT_NAME, Session, SpotError, explained
from spaniel.drivers.spot.state import Reading, estop_of, fault_of, powered
from spaniel.robot import Robot, Status, spot
from spaniel.robot.skill import finish, perform

_LEASE_WAIT, _POWER_WAIT, _MOVE_WAIT = 12.0, 30.0, 15.0


@contextmanager
def controlling(
    session: Session, confirm: Callable[[], bool], warn: Callable[[str], None]
) -> Iterator[Robot]:
    """Yield the robot standing, with its arm up. Afterwards it is stopped, and left standing.

    Nothing is moved, and no lease is held, until `confirm` has said yes. The e-stop is never configured.
    """
    serial = session.identify().serial_number
    session.log_in()
    session.synchronize()
    state = state_of(session)
    if not state.HasField("manipulator_state"):
        raise SpotError("This Spot has no arm. Missions need its hand camera and claw.")
    if trouble := estop_of(state) or fault_of(state):
        raise SpotError(trouble)
    if (owner := lease_owner(session)) and not owner.startswith(CLIENT_NAME):
        raise SpotError(held_by(owner))
    link = Link(session)
    parts = _parts(link)
    if not confirm():
        raise SpotError("The start was not confirmed, and nothing was moved. --yes skips the question.")
    with ExitStack() as stack:
        held = _acquire(session)
        stack.callback(_give_back, session)
        robot = Robot(**parts, frame_id=f"spot {serial} {held.lease_proto.epoch}")
        _power_on(session)
        stack.callback(_halt, link, warn)
        _get_ready(link, robot)
        yield robot


def state_of(session: Session) -> Any:
    with explained("read the robot's state"):
        return session.client(RobotStateClient).get_robot_state(timeout=session.patience.connecting)


def lease_owner(session: Session) -> str | None:
    """The client that holds a live lease on any part."""
    with explained("list the leases"):
        resources = session.client(lease.LeaseClient).list_leases(timeout=session.patience.connecting)
    owners = (each.lease_owner.client_name for each in resources if not each.is_stale)
    return next((owner for owner in owners if owner), None)


def held_by(owner: str) -> str:
    return (
        f'"{owner}" holds the lease, and Spaniel never takes one. Release it on the tablet or, '
        "for spot_ros2, call its release service."
    )


def _parts(link: Link) -> dict[str, Any]:
    session, sources = link.session, sources_of(link.session)
    if missing := [name for name in (VISUAL_SOURCES["hand"], *DEPTH_SOURCES.values()) if name not in sources]:
        raise SpotError(f"The robot lacks the image sources {', '.join(missing)}.")
    cameras, depth_cameras = (
        {
            name: SpotCamera(session, name, sources[source], link)
            for name, source in names.items()
            if source in sources
        }
        for names in (VISUAL_SOURCES, DEPTH_SOURCES)
    )
    arm = SpotArm(link)
    return {
        "clock": link,
        "arm": arm,
        "gripper": SpotClaw(link),
        "cameras": cameras,
        "depth_cameras": depth_cameras,
        "base": SpotBase(link),
        "ray_caster": SpotRayCaster(link) if RayCastClient.default_service_name in session.services else None,
        "force_sensor": arm,
        "battery": SpotBattery(link),
        "postures": spot.SpotPostures(),
        "footing": SpotFooting(link),
        "picker": SpotPicker(link, cameras)
        if KeepaliveClient.default_service_name in session.services
        else None,
    }


def _acquire(session: Session) -> Any:
    """The lease of a Spaniel that was killed is waited out."""
    end = session.local.now() + _LEASE_WAIT
    with explained("acquire the lease"):
        while True:
            try:
                return session.client(lease.LeaseClient).acquire(timeout=session.patience.connecting)
            except lease.ResourceAlreadyClaimedError as error:
                owner = error.response.lease_owner.client_name
                if not owner.startswith(CLIENT_NAME) or session.local.now() > end:
                    raise SpotError(held_by(owner)) from None
            session.local.sleep(0.5)


def _give_back(session: Session) -> None:
    client = session.client(lease.LeaseClient)
    with suppress(bosdyn.client.Error, lease.Error):
        client.return_lease(client.lease_wallet.get_lease(), timeout=session.patience.reply)


def _power_on(session: Session) -> None:
    if powered(state_of(session)):
        return
    client, timeout = session.client(PowerClient), session.patience.connecting
    leases, end = session.client(lease.LeaseClient), session.local.now() + _POWER_WAIT
    with explained("switch the motors on"):
        reply = client.power_command(power_pb2.PowerCommandRequest.REQUEST_ON_MOTORS, timeout=timeout)
        status = reply.status
        while status == power_pb2.STATUS_IN_PROGRESS and session.local.now() < end:
            session.local.sleep(0.25)
            leases.retain_lease(leases.lease_wallet.get_lease(), timeout=timeout)
            status = client.power_command_feedback(reply.power_command_id, timeout=timeout)
    if status != power_pb2.STATUS_SUCCESS:
        raise SpotError(f"The motors did not come on: {power_pb2.PowerCommandStatus.Name(status)}.")


class _Stand(Command):
    def request(self, reading: Reading) -> dict[str, Any]:
        return {"stand_request": {}}

    def judge(self, feedback: Any, reading: Reading) -> Status:
        standing = feedback.stand_feedback.status == StandCommand.Feedback.STATUS_IS_STANDING
        return Status.DONE if standing else Status.RUNNING


def _get_ready(link: Link, robot: Robot) -> None:
    """An arm that is already out stays where it is: the mission knows the walls, and will fold it."""
    link.poll()
    if not perform(finish(link.start("mobility", _Stand(link.now() + _MOVE_WAIT))), link):
        raise SpotError(f"The robot did not stand up within {_MOVE_WAIT:g} s.")
    if link.reading().message.manipulator_state.stow_state == ManipulatorState.STOWSTATE_STOWED:
        postures, end = spot.SpotPostures(), link.now() + _MOVE_WAIT
        if not perform(finish(robot.arm.move_joints(postures.look(0.0, postures.tilt_range[0]), end)), link):
            raise SpotError("The arm could not be raised. Check that nothing is in its way.")


def _halt(link: Link, warn: Callable[[str], None]) -> None:
    ours = link.lost is None
    if not link.confirm_stop() and ours:
        warn("The robot did not confirm that it has stopped. Its last command ends within about a second.")
