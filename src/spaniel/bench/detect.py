"""Accuracy and speed of detectors on renders of buildings that no training saw.

An episode is five frames of one new building or bookcase. It succeeds if, at a score of 0.5, nothing is
missed and nothing is invented. Its seconds are the CPU time of one frame, from image to boxes.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import numpy as np

from spaniel.api.detectors import load_detector
from spaniel.bench.suite import Episode, Outcome, Record, Request
from spaniel.geometry import Array
from spaniel.perception.boxes import area, overlap
from spaniel.perception.detection import Detection, Detector
from spaniel.perception.onnx_models import SHIPPED
from spaniel.perception.scoring import Answered, average_precision, mistakes
from spaniel.sim import shots, stages
from spaniel.sim.gl_renderer import gl_renderer

VERSION = 1
_VIEWS = ("search", "body", "top-down", "shelf")
_GL = "-mujoco"
_CASES = (*_VIEWS, *(view + _GL for view in _VIEWS))
_FRAMES = 5
_SMALLEST = 8.0
_T95 = 2.776
_OURS = "spaniel"
_STREAM = 0xBE7C
"""Keeps these scenes apart from those that the same seed gives to training."""


@cache
def _detector(method: str) -> Detector:
    detector = load_detector(None if method == _OURS else method)
    detector.detect(np.zeros((*shots.FULL[::-1], 3), np.uint8))  # The first call is slow.
    return detector


def plan(request: Request) -> list[Episode]:
    methods = request.methods or (_OURS,)
    for method in methods:
        _detector(method)
    # A model file's age is part of the episode, so that results are not reused once it is trained again.
    files = {method: SHIPPED if method == _OURS else Path(method) for method in methods}
    ages = {
        method: {"file": file.stat().st_mtime} if file.is_file() else {} for method, file in files.items()
    }
    return [
        Episode(case, method, seed, ages[method])
        for seed in request.seeds(25)
        for case in request.chosen_cases(_CASES)
        for method in methods
    ]


def _shots(case: str, seed: int) -> Iterator[shots.Shot]:
    view = case.removesuffix(_GL)
    rng = np.random.default_rng([_STREAM, _VIEWS.index(view), seed])
    stage = (
        stages.bookcase_stage(rng, {}) if view == "shelf" else stages.room_stage(rng, {}, (3, 2), things=90)
    )
    with ExitStack() as stack:
        if case != view:
            draw = stack.enter_context(gl_renderer(stage.model, stage.renderer.lighting, *shots.FULL))
        for _ in range(_FRAMES):
            camera = shots.aim(stage, view, rng)
            render = stage.renderer.render(stage.data, *camera)
            image = render.image if case == view else draw(stage.data, *camera)
            assert image is not None
            yield shots.Shot(shots.expose(image, view, rng), stage.owner[render.geoms], stage)


def _mask_overlaps(truth: Sequence[Detection], found: Sequence[Detection]) -> Iterator[float]:
    """For each object, with the mask of the best-scored detection whose box fits it; 0 if there is none."""
    for item in truth:
        box = np.array(item.box)
        if area(box) >= _SMALLEST**2 and item.mask is not None:
            mask: Array | None = next(
                (each.mask for each in found if overlap(box, np.array(each.box)) >= 0.5), None
            )
            yield (
                0.0
                if mask is None
                else round(np.count_nonzero(mask & item.mask) / np.count_nonzero(mask | item.mask), 3)
            )


def play(episode: Episode) -> Outcome:
    detector, frames, seconds, errors = _detector(episode.method), [], [], 0
    masks: list[float] = []
    for shot in list(_shots(episode.case, episode.seed)):
        start = time.process_time()
        found = detector.detect(shot.image)
        seconds.append(time.process_time() - start)
        truth = shot.objects()
        errors += sum(mistakes(Answered(truth, found), smallest=_SMALLEST))
        frames.append([[[each.label, each.score, each.box] for each in side] for side in (truth, found)])
        outlined = detector.detect(shot.image, masks=True)
        if any(each.mask is not None for each in outlined):
            masks += _mask_overlaps(truth, outlined)
    return Outcome(errors == 0, median(seconds), {"frames": frames, "masks": masks})


def describe(records: Sequence[Record]) -> dict[str, Any]:
    return {key: value for key, value in _figures(records).items() if key != "classes"}


def _frames(records: Sequence[Record]) -> list[Answered]:
    return [
        Answered([Detection(*row) for row in truth], [Detection(*row) for row in found])
        for _, outcome in records
        for truth, found in outcome.figures.get("frames", ())
    ]


def _uncut(items: Sequence[Detection]) -> list[Detection]:
    """Those that the image's edge does not touch."""
    return [each for each in items if min(*each.box[:2], *np.subtract(shots.FULL, each.box[2:])) > 2]


def _further_figures(records: Sequence[Record]) -> dict[str, Any]:
    """The precision on uncut objects, and 95% half-widths from the spread over five groups of scenes."""
    uncut = [Answered(_uncut(each.truth), _uncut(each.found)) for each in _frames(records)]
    groups = [_frames([each for each in records if each[0].seed % 5 == group]) for group in range(5)]
    whole, keys = average_precision(uncut, smallest=_SMALLEST), ("map50", "map50_95")
    figures = {f"uncut_{key}": whole[key] for key in keys}
    if all(groups):
        parts = [average_precision(group, smallest=_SMALLEST) for group in groups]
        figures |= {
            f"{key}_within": round(_T95 * stdev(part[key] for part in parts) / 5**0.5, 3) for key in keys
        }
    return figures


def _figures(records: Sequence[Record]) -> dict[str, Any]:
    played = [outcome for _, outcome in records if outcome.figures]
    if not played:
        return {}
    frames = _frames(records)
    precision = average_precision(frames, smallest=_SMALLEST)
    masks = [value for outcome in played for value in outcome.figures["masks"]]
    return {
        "frames": len(frames),
        "objects": sum(figures["objects"] for figures in precision["classes"].values()),
        **precision,
        "mask_iou": round(fmean(masks), 3) if masks else None,
        "frame_ms": round(1000 * median(outcome.seconds or 0.0 for outcome in played), 1),
    }


def conclude(records: Sequence[Record]) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for method in dict.fromkeys(episode.method for episode, _ in records):
        for renderer, gl in (("ray caster", False), ("MuJoCo's renderer", True)):
            chosen = [
                each for each in records if each[0].method == method and each[0].case.endswith(_GL) == gl
            ]
            if figures := _figures(chosen):
                summary[f"{method}, {renderer}"] = figures | _further_figures(chosen)
    summary["note"] = "Renders only: not comparable with the reference figures (0.965, 0.826) on real images."
    return summary
