"""`spaniel locate`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from spaniel.cli.output import JsonFlag, print_json, print_table
from spaniel.cli.watching import Port, ViewFlag, watching

_Numbers = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def locate(
    recording: Path | None = None,
    /,
    *,
    method: str = "consensus",
    model: str | None = None,
    out: Path | None = None,
    labels: str = "",
    score: float | None = None,
    start: float = 0.0,
    end: float = math.inf,
    forget: bool = False,
    topic: str = "",
    info: str | None = None,
    calibration: Path | None = None,
    rectified: bool = False,
    frame: str | None = None,
    poses: str | None = None,
    body: str | None = None,
    mount: _Numbers = None,
    depth: str | None = None,
    depth_mount: _Numbers = None,
    ros: bool = False,
    view: ViewFlag = False,
    speed: float = 2.0,
    port: Port = 8080,
    json: JsonFlag = False,
) -> int:
    """Build a 3D object map from a recording.

    Example: `spaniel locate walk.bag --out objects`.

    Args:
        recording: A ROS 1 or ROS 2 bag, a recorded run's folder, or a sequence folder.
        method: consensus, crossings, depth or module:callable.
        model: Run this detector on the images, even if the bag has boxes.
        out: A new folder for objects.json, objects.csv and map.png.
        labels: Only these classes, separated by commas.
        score: The least score of a box; by default 0.5, or none for recorded boxes.
        start: Skip this many seconds.
        end: Stop at this second.
        forget: Drop objects whose place is later seen to be empty.
        topic: Image or Detection2DArray topics, separated by commas; by default one for each camera.
        info: The CameraInfo topic.
        calibration: A ROS calibration file, in place of CameraInfo.
        rectified: The images or boxes are already free of lens distortion.
        frame: The fixed frame of the result; by default the root of tf.
        poses: An Odometry or PoseStamped topic, in place of tf.
        body: The frame that the poses follow, and that the mount is fixed to.
        mount: The optical frame in the body, as x,y,z,qx,qy,qz,qw or x,y,z,roll,pitch,yaw.
        depth: A depth topic. The default method then fuses it with the rays.
        depth_mount: The depth camera in the picture's optical frame, in place of tf.
        ros: Follow live ROS 2 topics, until Ctrl-C or --end, and publish the map for RViz2.
        speed: How many times faster than it was recorded a watched recording plays; inf for no limit.
    """
    from spaniel.api.locate import locate
    from spaniel.view.progress import progress_bar

    with watching(view, speed, port, json) as page:
        with progress_bar("locate") as progress:
            result = locate(
                recording,
                method,
                model,
                out=out,
                labels=labels,
                score=score,
                start=start,
                end=end,
                forget=forget,
                topic=topic,
                info=info,
                calibration=calibration,
                rectified=rectified,
                frame=frame,
                poses=poses,
                body=body,
                mount=mount,
                depth=depth,
                depth_mount=depth_mount,
                ros=ros,
                page=page,
                progress=progress,
            )
        return _report(result, out, json)


def _report(result: dict[str, Any], out: Path | None, json: bool) -> int:
    objects = result["objects"]
    if json:
        print_json(result)
    elif objects:
        rows = (
            [
                each["label"],
                *(f"{value:.3f}" for value in (*each["position"], each["sigma"], each["size"])),
                each["sightings"],
            ]
            for each in objects
        )
        print_table(["object", "x", "y", "z", "sigma", "size", "sightings"], rows)
        where = (
            f', in the frame "{result["frame"]}", from {", ".join(result["topics"])}'
            if "frame" in result
            else ""
        )
        print(f"{len(objects)} found in {result['frames']} frames. Lengths are metres{where}.")
    if out and not json:
        print(f"The JSON, CSV and picture are in {out}")
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    if not objects:
        print(f"No objects. {result['advice']}", file=sys.stderr)
    return 0 if objects and result["complete"] else 1
