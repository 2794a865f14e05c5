"""A robot of your own: python examples/own_robot.py

A robot is a set of parts, each of which meets a small protocol of `spaniel.robot`. This one has two parts of its
own, no ray-cast service and no body images. The simulator stands in for the rest of the hardware.
"""

import spaniel
from spaniel.robot import Frame, Robot

hardware = spaniel.simulated_robot(find="ball", scatter=8)


class WristCamera:
    """A `Camera`. A frame carries the time and the pose of its exposure, not of its arrival."""

    on_hand = True

    def __init__(self, device):
        self.device, self.intrinsics, self.T_mount_camera = device, device.intrinsics, device.T_mount_camera

    def capture(self):
        shot = self.device.capture()
        return shot and Frame("hand", shot.time, self.intrinsics, shot.T_world_camera, image=shot.image)


class TenMinuteBattery:
    """A `Battery`. The mission turns for home in time."""

    def seconds_left(self):
        return 600.0 - hardware.clock.now()


robot = Robot(
    clock=hardware.clock,
    base=hardware.base,
    arm=hardware.arm,
    postures=hardware.postures,
    gripper=hardware.gripper,
    cameras={"hand": WristCamera(hardware.cameras["hand"])},
    depth_cameras=hardware.depth_cameras,
    battery=TenMinuteBattery(),
)
result = spaniel.run_mission(robot=robot, find="ball=1")
print(result["outcome"], "- see", result["folder"])
