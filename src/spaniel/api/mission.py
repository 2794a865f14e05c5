"""Run a mission, or go on with one, in a run folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.metadata import version
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import yaml
from pydantic import BaseModel

from spaniel.api.keeper import Keeper
from spaniel.api.ros import require_ros
from spaniel.api.run import RESUMABLE, Run, methods_for
from spaniel.api.settings import Settings, read_settings
from spaniel.api.shelf_methods import wanted_books
from spaniel.api.simulation import world_for
from spaniel.errors import BadFileError, SpanielError
from spaniel.formats.checkpoints import Checkpoints
from spaniel.formats.documents import checked, read_json, write_json
from spaniel.formats.images import write_image
from spaniel.formats.log import read_log
from spaniel.formats.messages import End
from spaniel.formats.plain import MisfitError
from spaniel.formats.ros_map import read_map, write_map
from spaniel.formats.run_folder import FORMAT, LOG, check_format, check_unused, locked, new_run_folder
from spaniel.manipulation.shelf.naming import ByPhoto
from spaniel.mission.events import Listener
from spaniel.perception.detection import Detector
from spaniel.robot import Robot
from spaniel.sim.world import World

if TYPE_CHECKING:
    from spaniel.view.page import Page

__all__ = ["Run", "methods_for", "resume_mission", "run_mission"]

_IMPLIED: dict[int, dict[str, Any]] = {1: {"start_gap": 1.0}}
"""The settings with which a folder of an earlier format ran, but which it does not state."""


class _Manifest(BaseModel):
    """run.json. It is written last of the files that a mission starts with."""

    format: int = FORMAT
    spaniel: str
    robot: str | None
    """None for one that was passed in from Python."""
    certificate: str | None = None
    own_detector: bool = False


def run_mission(
    file: Path | str | None = None,
    *,
    out: Path | str | None = None,
    robot: Robot | str = "sim",
    certificate: Path | str | None = None,
    confirm: Callable[[], bool] = lambda: True,
    ros: bool = False,
    page: "Page | None" = None,
    detector: Detector | None = None,
    listeners: Sequence[Listener] = (),
    on_start: Callable[[Run], None] = lambda run: None,
    record: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Search, fetch and go home. Returns the result, and leaves it in a run folder.

    Args:
        file: a YAML mission file. Keyword `settings` have the same names as its keys, and override them.
        out: the run folder; by default a new one under `runs`.
        robot: "sim" for a simulated Spot under a referee, "spot://HOST[:PORT]", or your own robot.
        certificate: the file that a virtual Spot wrote.
        confirm: asked before a real robot first moves.
        ros: publish the mission on ROS 2.
        page: a `Page` on which to watch and steer it.
        detector: your own detector, in place of the one that the setting `model` names.
        listeners: functions that are called with each of the mission's events.
        on_start: called with the `Run` before its first tick; keep its `steering` to steer from Python.
        record: also write the frames that the detector saw as a ROS 2 bag.
    """
    began = time.perf_counter()
    if ros:
        require_ros()
    chosen = read_settings(file, **settings)
    methods = methods_for(chosen, detector)
    manifest = _Manifest(
        spaniel=version("spaniel"),
        robot=robot if isinstance(robot, str) else None,
        certificate=None if certificate is None else str(Path(certificate).resolve()),
        own_detector=detector is not None,
    )
    if out is not None:
        check_unused(Path(out))
    with ExitStack() as stack:
        run = Run(chosen, methods, _reach(stack, robot, chosen, certificate, confirm), listeners)
        folder = new_run_folder(None if out is None else Path(out), "run")
        stack.enter_context(locked(folder))
        _write_start(folder, chosen, manifest)
        if record:
            from spaniel.api.recorder import recorder

            run.listen(stack.enter_context(recorder(folder / "bag", run.T_map_mission)))
        on_start(run)
        return Keeper(folder, run, began, page).play(ros)


def resume_mission(
    folder: Path | str,
    *,
    robot: Robot | str | None = None,
    certificate: Path | str | None = None,
    confirm: Callable[[], bool] = lambda: True,
    trust: bool = False,
    ros: bool = False,
    page: "Page | None" = None,
    detector: Detector | None = None,
    listeners: Sequence[Listener] = (),
    on_start: Callable[[Run], None] = lambda run: None,
    tell: Callable[[str], None] = lambda text: None,
) -> dict[str, Any]:
    """Go on with the mission in a run folder. Returns the result of the whole mission.

    One that is over gives its result again. The arguments are those of `run_mission`, and:

    Args:
        robot: by default the one that the folder names, if that is simulated or on this computer.
        trust: import the `module:callable` methods, and reach the robot, that the folder names.
        tell: called with what the user should know before the mission goes on.
    """
    began, folder = time.perf_counter(), Path(folder)
    manifest = _read_manifest(folder)
    if ros:
        require_ros()
    with ExitStack() as stack:
        stack.enter_context(locked(folder))
        if (result := _final_result(folder)) is not None:
            tell("This mission is over; here is its result")
            return result
        settings = read_settings(folder / "settings.yaml", **_IMPLIED.get(manifest.format, {}))
        if settings.map is not None:
            settings = settings.model_copy(update={"map": folder / "plan.yaml"})
        if not trust:
            _check_harmless(folder, settings, manifest.robot if robot is None else None, detector is None)
        robot = robot or manifest.robot
        if robot is None or (manifest.own_detector and detector is None):
            raise BadFileError(
                folder, "ran on your own robot or detector; pass them to spaniel.resume_mission"
            )
        if (robot == "sim") != (manifest.robot == "sim"):
            raise BadFileError(
                folder, "a simulated mission goes on in simulation, and a robot's on that robot"
            )
        saved = Checkpoints(folder).read()
        logged = list(read_log(folder / LOG)) if (folder / LOG).is_file() else []
        if saved is None and any(message.t > 0.5 for message in logged):
            raise BadFileError(
                folder, "both checkpoints are missing or damaged; `spaniel view` still replays it"
            )
        methods = methods_for(settings, detector)
        where = _reach(stack, robot, settings, certificate or manifest.certificate, confirm)
        try:
            run = Run(settings, methods, where, listeners, saved)
        except (MisfitError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise BadFileError(
                folder,
                f"its checkpoint does not fit ({error}). If settings.yaml is unchanged, resume it with "
                f"Spaniel {manifest.spaniel}, which wrote it. `spaniel view` still replays it.",
            ) from error
        now = run.mission.elapsed
        earlier = [
            message for message in logged if saved and message.t <= now and not isinstance(message, End)
        ]
        for text in run.resume_notes:
            tell(text)
        (folder / "result.json").unlink(missing_ok=True)
        on_start(run)
        return Keeper(folder, run, began, page, earlier).play(ros)


def _reach(
    stack: ExitStack,
    robot: Robot | str,
    settings: Settings,
    certificate: Path | str | None,
    confirm: Callable[[], bool],
) -> Robot | World:
    if robot == "sim":
        return world_for(settings)
    if isinstance(robot, str):
        connect = import_module("spaniel.api.robots").connect
        connected: Robot = stack.enter_context(connect(robot, certificate and Path(certificate), confirm))
        return connected
    return robot


def _write_start(folder: Path, settings: Settings, manifest: _Manifest) -> None:
    if (folder / "settings.yaml").exists():
        raise BadFileError(folder, "was taken by another run a moment ago; choose a new folder")
    used = settings.model_dump(mode="json") | {"map": settings.map and str(settings.map.resolve())}
    if settings.model and Path(settings.model).exists():
        used["model"] = str(Path(settings.model).resolve())
    photos = {label: one for label, one in wanted_books(settings).items() if isinstance(one, ByPhoto)}
    used["photos"] = names = {label: f"wanted-{number}.png" for number, label in enumerate(photos, 1)}
    for label, photo in photos.items():
        write_image(folder / names[label], photo.image)
    (folder / "settings.yaml").write_text(yaml.safe_dump(used, sort_keys=False), encoding="utf-8")
    if settings.map is not None and manifest.robot == "sim":
        write_map(folder / "plan.yaml", read_map(settings.map))
    write_json(folder / "run.json", manifest.model_dump())


def _read_manifest(folder: Path) -> _Manifest:
    if not folder.is_dir():
        raise BadFileError(folder, "no such folder; name the folder that `spaniel run` left")
    if not (path := folder / "run.json").is_file():
        raise BadFileError(folder, "holds no mission to resume: it has no run.json")
    content = read_json(path)
    check_format(path, content.get("format"))
    return checked(_Manifest, content, path)


def _final_result(folder: Path) -> dict[str, Any] | None:
    try:
        result = read_json(folder / "result.json")
    except SpanielError:
        return None
    whole = {"outcome", "objects", "failures"} <= result.keys()
    return result | {"folder": str(folder)} if whole and result["outcome"] not in RESUMABLE else None


def _check_harmless(folder: Path, settings: Settings, robot: str | None, needs_model: bool) -> None:
    """A folder may come from anyone, so by itself it neither imports a module nor is given a password."""
    model = settings.model if needs_model and settings.model != "blobs" else None
    names = [name for name in (settings.strategy, settings.grasp, settings.localizer) if ":" in name]
    if model and (not model.lower().endswith(".onnx") or ":" in Path(model).name):
        names.append(model)
    if names:
        raise BadFileError(
            folder, f"its settings would load {', '.join(names)}. If you trust that, add --trust."
        )
    if robot not in (None, "sim") and not _on_this_computer(str(robot)):
        raise BadFileError(folder, f"it ran on {robot}. To log in there again, add --robot {robot}")


def _on_this_computer(url: str) -> bool:
    try:
        host = urlsplit(url).hostname
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
