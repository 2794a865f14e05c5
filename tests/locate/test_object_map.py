import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from spaniel import Detection, Intrinsics, Pose
from spaniel.localization import ellipsoids
from spaniel.localization.localizer import View
from spaniel.localization.object_map import ObjectMap
from spaniel.localization.ranging import depth_range
from spaniel.localization.sightings import sight
from spaniel.robot import Frame


def watch(objects, scene, times, sensors=False):
    def cast(origin, direction):
        offsets = np.array([centre for _, centre in scene.things]).reshape(-1, 3) - origin
        hit = np.linalg.norm(np.cross(offsets, direction), axis=1) < scene.radius
        return origin + direction * min([*(offsets[hit] @ direction - scene.radius), 4.0])

    for t in times:
        frame = scene.frame(t, depth=scene.depth(scene.pose(t)) if sensors else None)
        objects.observe(frame, scene.boxes(scene.pose(t)), cast if sensors else None)
    return objects


def listed(objects):
    return 0, {"objects": [{"label": each.label, "position": each.position} for each in objects.objects()]}


@pytest.mark.parametrize("seed", range(6))
def test_one_setting_serves_any_scale_and_frame(scene, seed):
    rng = np.random.default_rng(seed)
    scale, T_new_old = 10 ** rng.uniform(-0.5, 1.5), Pose.from_xyzw(rng.normal(0, 1e4, 3), rng.normal(size=4))
    objects = ObjectMap()
    for t in np.arange(30) * 0.2:
        pose = scene.pose(t)
        boxes = [
            Detection("thing", 0.9, tuple(each.box + rng.normal(0, 0.7, 4))) for each in scene.boxes(pose)
        ]
        corner = rng.uniform(0, 200, 2)
        boxes += [Detection("thing", 0.9, (*corner, *corner + rng.uniform(10, 40, 2)))] * (rng.random() < 0.5)
        objects.observe(scene.frame(t, T_new_old @ Pose(pose.rotation, scale * pose.position)), boxes)
    found = [
        {"label": "", "position": T_new_old.inverse().apply(each.position) / scale}
        for each in objects.objects()
    ]
    scene.check((0, {"objects": found}), 0.01, labels=False)


@pytest.mark.parametrize("method", ["consensus", "rays", "raycast", "depth", "crossings"])
def test_each_method_survives_pickling_and_forgets_what_was_picked_up(scene, method):
    objects = watch(ObjectMap(method), scene, scene.times[:10], sensors=True)
    objects = watch(pickle.loads(pickle.dumps(objects)), scene, scene.times[10:], sensors=True)
    scene.check(listed(objects), 0.07 if method == "raycast" else 0.01)
    objects.remove(next(each.id for each in objects.objects() if each.label == "ball"))
    watch(objects, scene, scene.times[-5:], sensors=True)  # Late frames still show it.
    del scene.things[0]
    scene.check(listed(watch(objects, scene, np.arange(2, 3, 0.1), sensors=True)), 0.07)


def test_a_discarded_object_stays_hidden_though_it_is_seen(scene):
    objects = watch(ObjectMap(), scene, scene.times)
    objects.discard(next(each.id for each in objects.objects() if each.label == "ball"))
    assert sorted(each.label for each in watch(objects, scene, np.arange(2, 5, 0.2)).objects()) == [
        "bottle",
        "cube",
    ]


@pytest.mark.parametrize("forget", [True, False])
def test_an_object_that_is_gone_leaves_the_map(scene, forget):
    objects = watch(ObjectMap(forget=forget), scene, scene.times, sensors=True)
    del scene.things[0]
    assert len(watch(objects, scene, np.arange(2, 5, 0.2), sensors=True).objects()) == (2 if forget else 3)


def test_a_thing_that_moves_is_rejected(scene):
    objects, still = ObjectMap(forget=False), scene.things
    for t in np.arange(30) * 0.15:
        scene.things = [*still, ("cat", (0.5 * math.sin(2 * t), 0.5 * math.cos(3 * t), 0.3))]
        watch(objects, scene, [t])
    assert sorted(each.label for each in objects.objects()) == ["ball", "bottle", "cube"]


@pytest.mark.parametrize("heading", range(6))
def test_a_walker_leaves_no_row_of_objects(scene, heading):
    objects, still = ObjectMap(forget=False), scene.things
    for t in np.arange(50) * 0.1:
        along = 0.5 * (t - 2.5)
        scene.things = [*still, ("cat", (along * math.cos(heading), along * math.sin(heading), 0.3))]
        objects.observe(scene.frame(t, scene.pose(t / 2)), scene.boxes(scene.pose(t / 2)))
    scene.things = still
    scene.check(listed(objects))


def test_a_glimpse_after_a_long_walk_keeps_an_object_confirmed(scene):
    objects = watch(ObjectMap(), scene, scene.times)
    objects.observe(scene.frame(100.0, Pose().shifted([90.0, 0.0, 0.0])), [])
    scene.check(listed(watch(objects, scene, [200.0])), 0.02)


def test_turning_on_the_spot_places_nothing(scene):
    objects = ObjectMap()
    for t in range(20):
        pose = Pose.looking_at([-1.5, 0.001 * t, 0.5], [0, 0.03 * t - 0.3, 0])
        objects.observe(scene.frame(t, pose), scene.boxes(pose))
    assert objects.objects() == []


def test_boxes_cut_by_the_border_do_not_drag_an_object(scene):
    scene.things, scene.radius = [("ball", (0.0, 0.0, 0.0))], 0.25
    scene.mount = Pose.looking_at([0.2, 0.0, 0.5], [1.7, 0.0, 0.55])
    assert scene.boxes(scene.pose(0))[0].box[3] == scene.camera.height
    scene.check(listed(watch(ObjectMap(), scene, scene.times)), 0.15 * scene.radius)


def test_memory_grows_with_the_objects_not_the_frames(scene):
    objects = watch(ObjectMap(), scene, np.arange(40) * 0.4)
    size = len(pickle.dumps(objects))
    scene.check(listed(watch(objects, scene, np.arange(40, 400) * 0.4)))
    assert len(pickle.dumps(objects)) < 1.05 * size


def test_boxes_that_are_not_numbers_are_passed_over(scene):
    objects = ObjectMap()
    for t in scene.times:
        good = scene.boxes(scene.pose(t))
        faults = [
            {"box": (math.nan,) * 4},
            {"box": (9, 9, 9, 9)},
            {"box": (0, 0, 1e99, 5)},
            {"score": math.nan},
        ]
        objects.observe(scene.frame(t), [*good, *(replace(good[0], **fault) for fault in faults)])
    scene.check(listed(objects))


def test_depth_with_holes_strays_and_misregistration(scene):
    rng, depth = np.random.default_rng(0), np.full((240, 320), 3.0, np.float32)
    depth[110:130, 158:178] = 1.0
    depth[rng.random(depth.shape) < 0.03] = 0.3
    depth[rng.random(depth.shape) < 0.5] = 0.0
    box = Detection("ball", 0.9, (150, 110, 170, 130))
    assert depth_range(scene.frame(0, depth=depth), box) == pytest.approx(1.0)
    assert depth_range(scene.frame(0, depth=0 * depth), box) is None


def test_the_fits_derivatives_match_finite_differences(scene):
    views = [View(scene.frame(t), scene.boxes(scene.pose(t))[:1], floor=0.0) for t in scene.times[::5]]
    sightings = np.concatenate([sight(view, view.detections, 0.0, False) for view in views])
    state = ellipsoids.balls(sightings[:1], np.array([0.6])) + np.random.default_rng(0).normal(0, 0.005, 10)
    rest = sightings["origin"][:1], sightings[None], np.zeros(1)
    misses, slopes = ellipsoids.residuals(state, *rest)
    for k, step in enumerate(np.eye(10) * 1e-7):
        difference = (ellipsoids.residuals(state + step, *rest)[0] - misses) / 1e-7
        assert difference == pytest.approx(slopes[..., k], rel=1e-3, abs=1e-2)


def test_a_grey_camera_cannot_deny_what_only_colour_has_shown(scene):
    objects = watch(ObjectMap(), scene, scene.times, sensors=True)
    del scene.things[0]
    frame = scene.frame
    scene.frame = lambda *given, **more: replace(frame(*given, **more), image=np.zeros((2, 2), np.uint8))
    assert len(watch(objects, scene, np.arange(2, 5, 0.2), sensors=True).objects()) == 3


@pytest.mark.parametrize(("most_drift", "kept"), [(0.06, True), (math.inf, False)])
def test_with_a_bound_on_drift_a_long_walk_lets_no_other_box_take_an_entry_away(most_drift, kept):
    lens, objects, clock = Intrinsics.centred(640, 480, 550.0), ObjectMap(forget=False), iter(range(1000))

    def look(eye, place):
        pose = Pose.looking_at(np.array(eye), np.array(place))
        half = 550 * 0.03 / math.dist(eye, place)
        box = Detection("ball", 0.9, (320 - half, 240 - half, 320 + half, 240 + half))
        frame = Frame("hand", next(clock), lens, pose)
        objects.observe(frame, [box], lambda at, way: place - 0.03 * way, most_drift=most_drift)

    for x in np.linspace(-0.5, 0.5, 6):
        look((x, -1.5, 1.0), (0.0, 0.0, 0.03))
    objects.observe(Frame("hand", next(clock), lens, Pose(position=np.array([300.0, 0, 1]))), [])
    for x in (0.0, 0.3):
        look((x, -1.5, 1.0), (0.6, 0.0, 0.03))
    assert any(math.dist(one.position, (0, 0, 0.03)) < 0.02 for one in objects.objects()) is kept
