"""The simulated Spot's claw."""

from spaniel.robot import GripperState, Motion, Status, spot
from spaniel.sim.physics import PERIOD, Command, Physics

_SPEED = 4.0
_SQUEEZE = 0.15
"""The radians by which the servo's target may pass the finger, which is enough for its full torque."""
_LEAST_HELD = 0.006


class SimClaw:
    """A `Gripper`. It holds by friction alone, and knows of a hold only from its finger's angle and effort."""

    def __init__(self, physics: Physics) -> None:
        self.shape = spot.Claw()
        self._physics = physics
        self._joint, self._servo = (
            physics.data.joint(spot.FINGER.name),
            physics.data.actuator(spot.FINGER.name),
        )
        self._goal = self._target = self._servo.ctrl[0] = float(self._joint.qpos[0])
        self._command: Command | None = None
        self._stalled = 0.0
        physics.controllers.append(self._control)

    def state(self) -> GripperState:
        angle = float(self._joint.qpos[0])
        opening = self.shape.opening(angle)
        return GripperState(opening, opening > _LEAST_HELD and self._target - angle > _SQUEEZE / 2)

    def move(self, opening: float, deadline: float) -> Motion:
        command = Command(self._physics, deadline)

        def start() -> None:
            if self._command is not None:
                self._command.end(Status.CANCELLED)
            self._command, self._goal, self._stalled = command, self.shape.angle(opening), 0.0

        self._physics.send(start)
        return command

    def _control(self) -> None:
        if self._command is None:
            return
        angle = float(self._joint.qpos[0])
        target = min(max(self._goal, self._target - _SPEED * PERIOD), self._target + _SPEED * PERIOD)
        self._target = self._servo.ctrl[0] = min(max(target, angle - _SQUEEZE), angle + _SQUEEZE)
        self._stalled = self._stalled + PERIOD if abs(self._joint.qvel[0]) < 0.2 else 0.0
        if abs(angle - self._goal) < 0.02:
            self._command.end(Status.DONE)
        elif self._stalled > 0.09:
            self._command.end(Status.BLOCKED)
