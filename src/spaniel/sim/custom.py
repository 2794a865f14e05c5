"""Objects that a user builds from primitives."""

import math
from typing import Annotated, Literal, Self

import mujoco
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from spaniel.geometry import Array, Pose, rotation_about
from spaniel.sim.textures import add_material
from spaniel.sim.things import FRICTION, random_material

_Length = Annotated[float, Field(ge=0.002, le=0.6)]
_Offset = Annotated[float, Field(ge=-0.3, le=0.3)]
_Share = Annotated[float, Field(ge=0, le=1)]
_SIZES = {
    "box": "length, width, height",
    "sphere": "diameter",
    "cylinder": "diameter, length",
    "capsule": "diameter, length",
}
_AXES = {"x": rotation_about("y", math.pi / 2), "y": rotation_about("x", math.pi / 2), "z": np.eye(3)}


class Primitive(BaseModel):
    """One solid of an object, in metres."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shape: Literal["box", "sphere", "cylinder", "capsule"]
    size: tuple[_Length, ...]
    at: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)
    """Its centre, with z up as the object rests."""
    axis: Literal["x", "y", "z"] = "z"
    """The way in which a cylinder or capsule is long."""
    colour: tuple[_Share, _Share, _Share] | None = None
    """Red, green and blue. By default each copy of the object gets a random look."""

    @model_validator(mode="after")
    def _size_fits_shape(self) -> Self:
        if len(self.size) != len(_SIZES[self.shape].split(",")):
            raise ValueError(f"the size of a {self.shape} is [{_SIZES[self.shape]}]")
        if self.shape == "capsule" and self.size[1] <= self.size[0]:
            raise ValueError("a capsule's length must be more than its diameter")
        return self

    @property
    def rotation(self) -> Array:
        return _AXES["z" if self.shape == "box" else self.axis]

    @property
    def half_extent(self) -> Array:
        sides = self.size if self.shape == "box" else (self.size[0], self.size[0], self.size[-1])
        half: Array = np.abs(self.rotation @ sides) / 2
        return half


class CustomThing(BaseModel):
    """A kind of object, as a mission file defines it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    parts: tuple[Primitive, ...] = Field(min_length=1, max_length=32)
    mass: float = Field(default=0.15, ge=0.005, le=5.0)

    @property
    def bounds(self) -> Array:
        """The lowest and the highest corner (2, 3)."""
        corners = np.array(
            [np.add(part.at, sign * part.half_extent) for part in self.parts for sign in (-1, 1)]
        )
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(np.ptp(self.bounds, axis=0)[:2]) / 2)

    def add(self, spec: mujoco.MjSpec, name: str, place: Array, rng: np.random.Generator) -> mujoco.MjsBody:
        """Add a free body at rest on the floor, with its middle at x and y, turned by yaw."""
        centre = self.bounds.mean(axis=0)
        pose = Pose.from_planar(place[0], place[1], place[2], centre[2] - self.bounds[0, 2])
        body = spec.worldbody.add_body(name=name, pos=pose.position, quat=pose.wxyz)
        body.add_freejoint()
        look, volumes = random_material(spec, rng), [float(part.half_extent.prod()) for part in self.parts]
        for part, volume in zip(self.parts, volumes, strict=True):
            half = np.resize(part.size, 3) / 2
            half[1] -= half[0] * (part.shape == "capsule")
            body.add_geom(
                type=getattr(mujoco.mjtGeom, f"mjGEOM_{part.shape.upper()}"),
                size=half,
                pos=part.at - centre,
                quat=Pose(part.rotation).wxyz,
                material=look if part.colour is None else add_material(spec, np.array(part.colour)),
                mass=self.mass * volume / sum(volumes),
                condim=6,
                friction=FRICTION,
            )
        return body
