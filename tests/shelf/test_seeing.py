import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from spaniel import SpanielError
from spaniel.api.shelf_methods import load_segmenter, load_target
from spaniel.geometry import rotation_about
from spaniel.manipulation.shelf.grasps import approach_score
from spaniel.manipulation.shelf.naming import ByColour, ByPhoto, ByPixel, ByPlace, choose
from spaniel.manipulation.shelf.rows import fit_spines, tidied
from spaniel.manipulation.shelf.spines import Spine
from spaniel.manipulation.shelf.view import View
from spaniel.manipulation.shelf.workcell import HAND_FACING_DECK, GaveUp
from spaniel.perception.segmenters import centroid
from spaniel.perception.tmatch import TMatch
from spaniel.sim.shelf_world import DECK


def spoiled(masks, rng):
    """One mask lost, two merged, and all of them shifted and thinned."""
    masks = list(masks)
    masks.pop(rng.integers(len(masks)))
    first = rng.integers(len(masks) - 1)
    masks[first : first + 2] = [masks[first] | masks[first + 1]]
    shifted = [np.roll(mask, rng.integers(-1, 2), axis=1).astype(np.uint8) for mask in masks]
    return [cv2.erode(mask, np.ones((3, 2), np.uint8)).view(bool) for mask in shifted]


@pytest.mark.parametrize("seed", range(4))
def test_every_book_is_fitted_from_poor_masks(seen, seed):
    spines = fit_spines(seen.view, spoiled(seen.masks, np.random.default_rng(seed)), DECK)
    assert [spine.centre for spine in spines] == pytest.approx(seen.centres, abs=0.004)
    assert [spine.width for spine in spines] == pytest.approx([b.size[1] for b in seen.world.row], abs=0.005)


def test_a_long_title_does_not_split_a_spine(look_at):
    seen = look_at(books=7, seed=8, twins=2)
    assert len(fit_spines(seen.view, seen.masks, DECK)) == 7


def test_places_are_not_counted_past_a_book_that_was_missed(seen):
    spines = fit_spines(seen.view, seen.masks, DECK)
    for missed in (0, 4):
        left = [spine for spine in spines if spine is not spines[missed]]
        assert choose(ByPlace(-2), seen.view, left) is spines[-2]
        with pytest.raises(GaveUp, match="may be hidden"):
            choose(ByPlace(6), seen.view, left)


def test_the_four_ways_of_naming_agree(seen):
    spines, place = fit_spines(seen.view, seen.masks, DECK), seen.world.target
    photo = np.rot90(seen.world.row[place].texture)
    names = ByColour(), ByPlace(place + 1), ByPlace(place - 10), ByPixel(*centroid(seen.masks[place]))
    for wanted in (*names, ByPhoto(photo), ByPhoto(photo[::-1, ::-1])):
        assert choose(wanted, seen.view, spines) is spines[place]


def test_twins_are_reported_by_colour_and_told_apart_by_photograph(look_at):
    seen = look_at(books=9, seed=2, twins=1)
    spines, place = fit_spines(seen.view, seen.masks, DECK), seen.world.target
    with pytest.raises(GaveUp, match="equally well") as refusal:
        choose(ByColour(), seen.view, spines)
    assert refusal.value.outcome == "ambiguous" and str(place + 1) in str(refusal.value)
    assert choose(ByPhoto(seen.world.row[place].texture), seen.view, spines) is spines[place]


def test_a_book_that_is_not_there_is_not_guessed(seen):
    # Less the red book, and the two burgundy ones that would pass for red without it.
    spines = [spine for k, spine in enumerate(fit_spines(seen.view, seen.masks, DECK)) if k not in (2, 5, 6)]
    for wanted in (
        ByColour(),
        ByPhoto(seen.world.row[seen.world.target].texture),
        ByPixel(5, 5),
        ByPlace(11),
    ):
        with pytest.raises(GaveUp) as refusal:
            choose(wanted, seen.view, spines)
        assert refusal.value.outcome == "not_found"


def test_the_row_filter_drops_the_deck_above(seen):
    geoms, model = seen.task.camera.truth.render.geoms, seen.world.physics.model
    above = geoms == model.geom("bookcase/deck1/book6/spine").id
    assert not seen.task.in_row(seen.view, above)
    assert all(seen.task.in_row(seen.view, mask) for mask in seen.masks)


def test_t_match_follows_its_mask_in_any_order(seen):
    tracker = TMatch(seen.view.image, seen.masks[3])
    moved = [np.roll(mask, -6, axis=0) for mask in reversed(seen.masks)]
    assert tracker.match(np.roll(seen.view.image, -6, axis=0), moved) == 6


@pytest.mark.parametrize(
    ("axis", "degrees", "off"), [("y", 30, 0), ("y", -65, 20), ("z", 36, 36), ("x", 90, 90)]
)
def test_the_approach_score_is_the_distance_to_the_nearest_default(axis, degrees, off):
    rotation = rotation_about(axis, math.radians(degrees)) @ HAND_FACING_DECK
    assert approach_score(rotation) == pytest.approx(1 - off / 180, abs=0.004)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (" Gray", ByColour("grey")),
        ("-1", ByPlace(-1)),
        (3, ByPlace(3)),
        ("(310, 240.5)", ByPixel(310, 240.5)),
    ],
)
def test_targets_as_people_type_them(text, wanted):
    assert load_target(text) == wanted


def test_a_segmenter_with_masks_of_the_wrong_size_is_refused():
    with pytest.raises(SpanielError, match="shape"):
        load_segmenter(lambda image: [np.ones((2, 2))])(np.zeros((8, 8, 3), np.uint8))


def test_two_books_with_no_seam_are_told_apart_by_their_tops(seen):
    frame, row = seen.view.frame, seen.world.row
    first = max(range(9), key=lambda place: abs(row[place].size[2] - row[place + 1].size[2]))
    both = cv2.dilate((seen.masks[first] | seen.masks[first + 1]).view(np.uint8), np.ones((1, 3))).view(bool)
    image = np.where(both[..., None], np.uint8(40), frame.image)
    view = View(replace(frame, image=image), seen.view.T_deck_camera)
    spines = fit_spines(view, [both, *seen.masks[:first], *seen.masks[first + 2 :]], DECK)
    assert [spine.centre for spine in spines] == pytest.approx(seen.centres, abs=0.005)


def test_a_sliver_that_lies_mostly_on_its_neighbour_is_not_counted_as_a_book():
    books = [Spine(0.02, centre, 0.03, 0.0, 0.22, 0.0) for centre in (0.03, 0.0, -0.03)]
    sliver = Spine(0.02, -0.013, 0.012, 0.0, 0.17, 0.0, np.ones(3))
    assert [spine.centre for spine in tidied([*books, sliver])] == pytest.approx([0.03, 0, -0.03], abs=0.003)
