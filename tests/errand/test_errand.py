from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import spaniel
from spaniel.api.replay import read_timeline
from spaniel.api.run import Run, methods_for
from spaniel.api.settings import read_settings
from spaniel.api.simulation import world_for
from spaniel.manipulation.shelf.naming import ByColour
from spaniel.manipulation.shelf.spines import Spine
from spaniel.navigation.faces import Faces
from spaniel.sim import bookcase, library
from spaniel.sim.spines import printed_spine

CLEAN = {"outcome": "done", "wrong": 0, "disturbed": 0, "collisions": 0}


def figures(result):
    return {key: result[key] for key in CLEAN}


def built(**settings):
    chosen = read_settings(**settings)
    return Run(chosen, methods_for(chosen), world_for(chosen))


def test_a_book_comes_along_with_a_ball_and_its_case_is_measured(study, command):
    flags = [f"--{key}={value}" for key, value in study.items()]
    status, result = command("run", *flags, "--find", "book:red,ball", "--scatter", 2, "--out", "run")
    assert (status, figures(result), result["found"], result["delivered"]) == (0, CLEAN, 2, 2)
    (case,) = result["bookcases"]
    assert case["width"] == pytest.approx(bookcase.WIDTH, abs=0.015)
    assert [row["height"] for row in case["rows"]] == pytest.approx(bookcase.DECKS[:3], abs=0.015)
    assert Image.open("run/bookcase-1.png").height == 800
    assert len(read_timeline(Path("run")).last.shelf.books) == sum(row["books"] for row in case["rows"])


def test_a_pixel_of_an_earlier_picture_a_place_and_a_photograph_name_their_books(study, tmp_path):
    first = spaniel.run_mission(out=tmp_path / "look", find="book:-2", search_only=True, **study)
    assert (first["outcome"], first["found"]) == ("done", 1)
    world = world_for(read_settings(find="book:-2", **study))
    _, left, up = world.layout.library.poses[0].inverse().apply(world.positions()[-1])
    x, y = round((bookcase.WIDTH / 2 - left) / 0.002), round((1.6 - up) / 0.002)
    by_pixel = built(find=f"book:{x},{y}", search_only=True, **study)
    assert np.array_equal(by_pixel.world.positions()[-1], world.positions()[-1])
    assert by_pixel.play()["objects"][0]["position"] == pytest.approx(
        first["objects"][0]["position"], abs=0.01
    )

    spine = printed_spine(np.random.default_rng(0), np.array([0.1, 0.3, 0.7]), 0.03, 0.22)
    Image.fromarray(np.rot90(spine)).save(tmp_path / "mon épine.JPG")
    (tmp_path / "mission.yaml").write_text("find: [book: mon épine.JPG]", encoding="utf-8")
    result = spaniel.run_mission(tmp_path / "mission.yaml", out=tmp_path / "run", search_only=True, **study)
    assert (result["outcome"], result["found"]) == ("done", 1)
    kept = yaml.safe_load((tmp_path / "run/settings.yaml").read_text(encoding="utf-8"))["photos"]
    assert (tmp_path / "run" / kept["book:mon épine.JPG"]).is_file()


def test_a_book_that_no_shelf_has_is_named_and_the_rest_is_fetched(study):
    result = built(find="ball,book:red", scatter=1, **study).play()
    assert figures(result) == CLEAN | {"outcome": "fell_short"} and result["delivered"] == 1
    ((label, cause, detail),) = [(one["label"], one["cause"], one["detail"]) for one in result["failures"]]
    assert (label, cause, detail) == ("book:red", "never_found", "No shelf showed it. Bookcases read: 1.")


def test_a_book_that_cannot_be_freed_is_left_and_the_reason_is_given(study, monkeypatch):
    monkeypatch.setattr(library, "Row", partial(bookcase.Row, layout="back"))
    result = built(find="book:red", **study).play()
    assert figures(result) == CLEAN | {"outcome": "fell_short"} and result["delivered"] == 0
    assert (
        result["failures"][0]["cause"] == "not_grasped"
        and "Gave up on a book:red: " in result["failures"][0]["detail"]
    )


@pytest.mark.parametrize("moment", ["pushing", "holding"])
def test_stopped_with_its_claw_among_the_books_it_resumes_cleanly(study, tmp_path, moment):
    def on_start(run):
        T_case_scene, hand = run.world.layout.library.poses[0].inverse(), run.world.physics.data.body("hand")

        def watch(event):
            inside = T_case_scene.apply(hand.xpos)[0] > -0.01
            if inside and (moment == "pushing" or run.world.spot.claw.state().holding):
                run.steering.stop()

        run.listen(watch)

    first = spaniel.run_mission(out=tmp_path / "run", find="book:blue", on_start=on_start, **study)
    assert (first["outcome"], first["delivered"]) == ("stopped", 0)
    result = spaniel.resume_mission(tmp_path / "run")
    assert (figures(result), result["delivered"], len(result["bookcases"])) == (CLEAN, 1, 1)


def test_the_referee_counts_other_books_that_come_out_or_are_brought(study):
    run = built(find="book:red", **study)
    model, data = run.world.physics.model, run.world.physics.data
    other = next(k for k in range(model.nbody) if model.body(k).name.startswith("bookcase0/deck1"))
    start = model.jnt_qposadr[model.body_jntadr[other]]
    data.qpos[start : start + 3] = *run.world.layout.drop_off, 0.14
    run.world.physics.sleep(2.0)
    score = run.referee.score()
    assert (score["wrong"], score["disturbed"], score["delivered"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("find", "labels"),
    [
        ("book:red,ball", {"book:red": 1, "ball": None}),
        ("ball, Book: 310, 240, cube=2", {"ball": None, "book:310, 240": 1, "cube": 2}),
        (["book:310", 240, "ball"], {"book:310,240": 1, "ball": None}),
        ("book:3,book:-1", {"book:3": 1, "book:-1": 1}),
        ({"book": "red", "ball": "all"}, {"book:red": 1, "ball": None}),
    ],
)
def test_books_are_named_among_other_things(find, labels):
    assert read_settings(find=find).find == labels


@pytest.mark.parametrize(
    ("find", "named"),
    [
        ("book:red=2", "no count"),
        ("book:mauve", "names no book"),
        ("book:", "names no book"),
        ("book:0", "no place 0"),
        ("book:999999999", "40"),
        ("book:red,book:Red", "same book"),
        ("book:5,5", "on no spine"),
        ("book:gone.jpg", "gone.jpg"),
        ("book", "book:red"),
    ],
)
def test_a_name_that_cannot_be_met_is_refused(study, command, find, named):
    status, result = command("run", "--map", study["map"], "--find", find)
    assert status == 2 and named in result["error"]


def test_walls_that_were_never_faced_are_visited_once_the_floor_is_seen(study):
    run, steps = built(find="book:red", search_only=True, **study), set()
    faces = run.mission.state.faces
    add, faces.add = faces.add, lambda scan: run.mission.state.search_ended and add(scan)
    faces.hollows = lambda: Faces.hollows(faces) if "search walls" in steps else np.empty((0, 3))
    run.listen(lambda event: isinstance(event, spaniel.Ticked) and steps.add(event.step))
    assert run.play()["found"] == 1 and "search walls" in steps


def test_two_books_that_fit_equally_well_are_both_left(study, monkeypatch):
    monkeypatch.setattr(
        library, "Row", lambda *given, **more: bookcase.Row(*given, **more | {"paint": {2: "red"}})
    )
    result = built(find="book:red", scatter=0, **study).play()
    assert result["delivered"] == 0 and "fit it equally well" in result["failures"][0]["detail"]


@pytest.mark.parametrize(("name", "cover"), [("red", (0.45, 0.13, 0.11)), ("blue", (0.11, 0.1, 0.38))])
def test_a_dark_cover_passes_for_a_colour_only_where_there_is_no_other_shelf(name, cover):
    row = [Spine(0.02, 0.0, 0.03, 0.0, 0.2, 0.0, np.array(cover))]
    assert ByColour(name).choose(None, row) is row[0]
    with pytest.raises(spaniel.GaveUp, match="No spine matches"):
        ByColour(name, strict=True).choose(None, row)
