import numpy as np
import pytest
from PIL import Image

from spaniel.bench.missions import MAPS
from spaniel.errors import SpanielError
from spaniel.formats.ros_map import read_map
from spaniel.sim.walls import wall_boxes
from spaniel.sim.world import lay_out

GREYS = np.array([[0, 205, 254], [254, 254, 0]], np.uint8)
FREE = [[True, True, False], [False, False, True]]


def saved(folder, pixels=GREYS, name="map.pgm", encoding="utf-8", **keys):
    Image.fromarray(pixels).save(folder / name)
    header = {"image": name, "resolution": 0.05, "origin": [0, 0, 0], "negate": 0, "occupied_thresh": 0.65}
    lines = (f"{key}: {value}\r\n" for key, value in (header | {"free_thresh": 0.25} | keys).items())
    (folder / "map.yaml").write_bytes("".join(lines).encode(encoding))
    return folder / "map.yaml"


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"encoding": "utf-8-sig"},
        {"image": "/home/someone/maps/map.pgm"},
        {"image": r"C:\maps\map.pgm"},
        {"pixels": 255 - GREYS, "negate": "true"},
        {"pixels": np.dstack([GREYS] * 3), "name": "étage 1.PNG"},
        {"pixels": GREYS.astype(np.uint16) * 257, "name": "map.png"},
        {
            "pixels": np.dstack([GREYS, np.where(GREYS == 205, 0, 255).astype(np.uint8)]),
            "name": "m.png",
            "mode": "Scale",
        },
        {"pixels": np.array([[100, 255, 0], [0, 0, 100]], np.uint8), "mode": "raw"},
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, variant):
    assert read_map(saved(tmp_path, **variant)).free.tolist() == FREE


@pytest.mark.parametrize(
    ("keys", "named"), [({"resolution": 0}, "resolution"), ({"image": "gone.pgm"}, "gone.pgm")]
)
def test_a_bad_map_names_its_cause(tmp_path, keys, named):
    with pytest.raises(SpanielError, match=named):
        read_map(saved(tmp_path, **keys))


def test_a_map_past_the_limit_is_refused_from_its_header(tmp_path):
    file = saved(tmp_path)
    (tmp_path / "map.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(SpanielError, match="100,000,000"):
        read_map(file)


@pytest.mark.parametrize("seed", range(5))
def test_wall_boxes_hold_no_free_cell_and_shut_in_every_one(seed):
    free = np.pad(np.random.default_rng(seed).random((12, 15)).repeat(3, 0).repeat(2, 1) > 0.4, 1)
    covered = np.zeros_like(free)
    for x0, y0, x1, y1 in np.rint(wall_boxes(free, 0.05) / 0.05).astype(int):
        covered[y0:y1, x0:x1] = True
    beside = np.any([np.roll(free, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
    assert not (covered & free).any() and covered[beside & ~free].all()


@pytest.mark.parametrize("name", MAPS)
def test_each_shared_map_becomes_a_world_by_the_placement_rules(shared, name):
    layout = lay_out(read_map(shared / "maps" / name / "map.yaml"), ["ball"] * 3, np.random.default_rng(0))
    places = np.array([thing.place[:2] for thing in layout.things])
    assert len(places) == 6 and layout.site.room_at(places).min() >= 0.12
    assert np.linalg.norm(places - layout.drop_off, axis=1).min() >= 1.5
