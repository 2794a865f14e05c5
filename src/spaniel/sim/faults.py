"""Things that go wrong during a simulated mission. Each listens to the mission's events, and sees the truth."""

import math
from dataclasses import replace

import cv2
import mujoco
import numpy as np

from spaniel.geometry import Array
from spaniel.mission.events import Event, Looked, PickedUp, Ticked
from spaniel.navigation.lattice import gap
from spaniel.robot.spot import FINGER, FOOTPRINT
from spaniel.sim.buildings import Building
from spaniel.sim.rooms import BLOCKS_FOOTPRINT
from spaniel.sim.walls import plan_of
from spaniel.sim.world import Layout, World

_PARKED = -5.0
"""Doors and people wait under the floor."""
_PERSON = (0.22, 0.85)
"""A radius and half a height."""


class Fault:
    """A listener that also pushes on the world.

    Attributes:
        struck: how often it has happened.
    """

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.world, self.rng, self.struck = world, rng, 0
        self.data, self.next_time = world.physics.data, 15.0
        world.physics.controllers.append(self.push)

    @staticmethod
    def furnish(spec: mujoco.MjSpec, layout: Layout) -> None:
        """Add what it needs to the scene."""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ticked):
            self.tick(event.time)

    def tick(self, now: float) -> None:
        pass

    def push(self) -> None:
        """Called before each period of the physics."""

    def _drive(self, thing: int, velocity: Array | None) -> None:
        """Push a thing toward a velocity over the floor, or let it go."""
        model, body = self.world.physics.model, self.world.bodies[thing]
        now = self.data.qvel[model.body_dofadr[body] :][:2]
        self.data.xfrc_applied[body, :2] = (
            0 if velocity is None else 30 * model.body_mass[body] * (velocity - now)
        )

    def _clear(self, start: Array, end: Array, room: float) -> bool:
        return bool(self.world.layout.site.room_at(np.linspace(start, end, 30)).min() > room)


class MovedObject(Fault):
    """Two objects are each shoved 0.7 to 1.5 m, just after the detector has seen them."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        super().__init__(world, rng)
        self._goals: dict[int, tuple[Array, float]] = {}

    def __call__(self, event: Event) -> None:
        world = self.world
        if (
            not isinstance(event, Looked)
            or self.struck >= 2
            or not any(one.confirmed for one in event.objects)
        ):
            return
        truth, robot = world.spot.cameras[event.frame.camera].truth, world.body_pose()[:2]
        for found in event.detections if truth else ():
            assert truth is not None
            body = world.physics.model.geom_bodyid[
                truth.render.geoms[int(found.centre[1]), int(found.centre[0])]
            ]
            for thing in np.flatnonzero(world.bodies == body).tolist():
                place, site = world.positions()[thing, :2], world.layout.site
                if (
                    thing in self._goals
                    or not world.layout.things[thing].wanted
                    or math.dist(place, robot) < 1.5
                ):
                    continue
                for goal in self.rng.permutation(site.grid.centres(*site.grid.cells(site.area, place, 1.5))):
                    away = math.dist(goal, robot) > math.dist(place, robot)
                    apart = math.dist(goal, place) > 0.7 and math.dist(goal, world.layout.drop_off) > 1.5
                    if away and apart and self._clear(place, goal, 0.11):
                        self._goals[thing], self.struck = (goal, event.frame.time + 2.5), self.struck + 1
                        break

    def push(self) -> None:
        for thing, (goal, end) in self._goals.items():
            offset = goal - self.world.positions()[thing, :2]
            self._drive(
                thing,
                offset * min(4.0, 1.5 / (math.hypot(*offset) + 1e-6))
                if self.world.physics.now() < end
                else None,
            )


class DroppedObject(Fault):
    """Twice, the claw is knocked open on the way, and the load flies off to one side."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        super().__init__(world, rng)
        self.next_time, self._end, self._thing, self._throw = math.inf, -math.inf, 0, np.zeros(2)

    def __call__(self, event: Event) -> None:
        if isinstance(event, PickedUp) and self.struck < 2:
            self.next_time = event.time + self.rng.uniform(2.0, 5.0)
        super().__call__(event)

    def tick(self, now: float) -> None:
        world, thing = self.world, int(np.argmax(self.world.positions()[:, 2]))
        *place, height = world.positions()[thing]
        if now < self.next_time or height < 1.0 or math.dist(place, world.layout.drop_off) < 2.5:
            return
        yaw = world.body_pose()[2]
        for side in self.rng.permutation([-1.0, 1.0]):
            way = side * np.array([-math.sin(yaw), math.cos(yaw)])
            if self._clear(np.array(place), place + 1.5 * way, 0.3):
                self.next_time, self._end, self._thing, self._throw = math.inf, now + 0.4, thing, 1.6 * way
                self.struck += 1
                return

    def push(self) -> None:
        if self.struck:
            falling = self.world.physics.now() < self._end
            self.data.joint(FINGER.name).qfrc_applied[0] = -12.0 * falling
            self._drive(self._thing, self._throw if falling else None)


class ClosedDoor(Fault):
    """The first door that has another way round shuts behind the robot."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        super().__init__(world, rng)
        self._doors, self._passed = spare_doors(world.layout.building), -1

    @staticmethod
    def furnish(spec: mujoco.MjSpec, layout: Layout) -> None:
        for door in spare_doors(layout.building):
            _add_prop(spec, mujoco.mjtGeom.mjGEOM_BOX, (*(door[2:] - door[:2]) / 2, 1.0))

    def tick(self, now: float) -> None:
        centres = (self._doors[:, :2] + self._doors[:, 2:]) / 2
        away = np.linalg.norm(centres - self.world.body_pose()[:2], axis=1)
        if away.min() < 0.4:
            self._passed = int(away.argmin())
        elif not self.struck and self._passed >= 0 and away[self._passed] > 1.6:
            self.data.mocap_pos[self._passed], self.struck = (*centres[self._passed], 1.0), 1


class Person(Fault):
    """Every 20 s or so, someone crosses 2.5 m ahead of the walking robot at 1 m/s. They never walk into it."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        super().__init__(world, rng)
        self._steps: list[Array] = []
        self._before = world.body_pose()

    @staticmethod
    def furnish(spec: mujoco.MjSpec, layout: Layout) -> None:
        _add_prop(spec, mujoco.mjtGeom.mjGEOM_CYLINDER, (*_PERSON, 0.0))

    def tick(self, now: float) -> None:
        pose = self.world.body_pose()
        travel, self._before = (pose - self._before)[:2], pose
        if self._steps:
            local = complex(*(self._steps[-1] - pose[:2])) * np.exp(-1j * pose[2])
            if gap(FOOTPRINT, local.real, local.imag) > _PERSON[0] + 0.15:
                self.data.mocap_pos[0] = (*self._steps.pop(), _PERSON[1])
            elif now > self.next_time - 14.0:  # They give up waiting, and leave.
                self._steps = []
            return
        self.data.mocap_pos[0, 2] = _PARKED
        if now > self.next_time and math.hypot(*travel) > 0.06:
            ahead = travel / math.hypot(*travel)
            middle, aside = (
                pose[:2] + 2.5 * ahead,
                self.rng.choice([-1.2, 1.2]) * np.array([-ahead[1], ahead[0]]),
            )
            if self._clear(middle - aside, middle + aside, _PERSON[0]) and self._clear(pose[:2], middle, 0.2):
                self._steps = list(np.linspace(middle - aside, middle + aside, 25))
                self.next_time, self.struck = now + 20.0, self.struck + 1


class SilentCamera(Fault):
    """Every 20 s, one camera gives neither images nor depth for 5 s. The hand's takes every other turn."""

    def tick(self, now: float) -> None:
        spot = self.world.spot
        if now >= self.next_time:
            name = str(self.rng.choice(list(spot.cameras))) if self.struck % 2 else "hand"
            spot.cameras[name].silent = spot.depth_cameras[name].silent = True
            self.next_time, self.struck = now + 20.0, self.struck + 1
        elif now >= self.next_time - 15.0:
            for camera in (*spot.cameras.values(), *spot.depth_cameras.values()):
                camera.silent = False


class NoRayCasts(Fault):
    def tick(self, now: float) -> None:
        self.world.spot.ray_caster.working, self.struck = False, 1


class LowBattery(Fault):
    """The battery has 150 s left at the start, which is too little to finish."""

    def tick(self, now: float) -> None:
        self.world.spot.battery.empty_at, self.struck = 150.0, 1


def spare_doors(building: Building) -> Array:
    """The doors (N, 4) that could each be shut without cutting the building in two."""
    shut = (
        plan_of(replace(building, walls=np.vstack([building.walls, door]))).free for door in building.doors
    )
    spare: Array = building.doors[[cv2.connectedComponents(free.view(np.uint8))[0] == 2 for free in shut]]
    return spare


def _add_prop(spec: mujoco.MjSpec, shape: mujoco.mjtGeom, size: tuple[float, ...]) -> None:
    body = spec.worldbody.add_body(mocap=True, pos=(0, 0, _PARKED))
    body.add_geom(type=shape, size=size, rgba=(0.45, 0.35, 0.3, 1), contype=0, conaffinity=BLOCKS_FOOTPRINT)
