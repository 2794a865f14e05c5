from pathlib import Path

import cv2
import numpy as np
import pytest

import spaniel
from spaniel.formats.images import write_image
from spaniel.perception import crops
from spaniel.perception.boxes import clipped, overlap
from spaniel.perception.network import GLANCE, LOOK, peaks, strongest
from spaniel.perception.onnx_models import SHIPPED, load_onnx, open_session

torch = pytest.importorskip("torch")

from spaniel.training import examples, looks, renders, targets  # noqa: E402
from spaniel.training.network import Network  # noqa: E402
from spaniel.training.weights import load_network, save_onnx  # noqa: E402


@pytest.fixture
def crosses(tmp_path):
    """A Darknet folder of red and blue crosses."""
    rng, folder = np.random.default_rng(0), tmp_path / "crosses"
    for number in range(12):
        image, (x, y) = np.full((128, 128, 3), rng.integers(90, 160), np.uint8), rng.integers(24, 104, 2)
        colour = [(230, 20, 20), (20, 20, 230)][number % 2]
        image[y - 20 : y + 20, x - 9 : x + 9] = image[y - 9 : y + 9, x - 20 : x + 20] = colour
        write_image(folder / f"{number}.png", image)
        (folder / f"{number}.txt").write_text(f"{number % 2} {x / 128} {y / 128} 0.3125 0.3125")
    (folder / "obj.names").write_text("red cross\nblue cross")
    return folder


def _batch(image, owners, boxes):
    count = len(boxes)
    example = examples.Example(
        image, owners, boxes, np.zeros(count, int), np.ones(count, bool), owners.shape[::-1]
    )
    return examples.stacked([example])


def test_a_new_network_has_the_shape_of_the_shipped_one():
    shipped, card = load_network(SHIPPED)
    new = Network(len(card.classes))
    assert [each.shape for each in new.parameters()] == [each.shape for each in shipped.parameters()]


def test_the_onnx_file_computes_what_the_network_does(tmp_path):
    network, card = load_network(SHIPPED)
    assert 1e6 <= sum(each.numel() for each in network.parameters()) <= 2e6
    save_onnx(network, card, tmp_path / "again.onnx")
    rng, shapes = np.random.default_rng(0), {"image": (1, 3, 64, 96), "crops": (2, 4, 32, 32)}
    inputs = {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    outputs = open_session(tmp_path / "again.onnx").run(GLANCE + LOOK, inputs)
    for ours, theirs in zip(outputs, network.eval()(*map(torch.from_numpy, inputs.values())), strict=True):
        assert ours == pytest.approx(theirs.detach().numpy(), abs=2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_taught_maps_decode_to_the_boxes_of_touching_objects(seed):
    rng, owners = np.random.default_rng(seed), np.zeros((96, 128), np.int16)
    edges = np.cumsum(rng.integers(9, 24, 5))
    boxes = np.column_stack([edges[:-1], rng.integers(5, 30, 4), edges[1:], rng.integers(60, 90, 4)])
    for number, (x0, y0, x1, y1) in enumerate(boxes, 1):
        owners[y0:y1, x0:x1] = number
    image = np.zeros((96, 128, 3), np.uint8)
    taught = targets.targets_of(_batch(image, owners, boxes))
    presence, sides = (18 * taught.middle - 9).numpy(), taught.sides.asinh().numpy()
    found, _ = strongest(*peaks(presence.reshape(24, 32), sides.T.reshape(4, 24, 32), 128, 96))
    assert found[found[:, 0].argsort()] == pytest.approx(boxes, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_survives_the_way_into_a_crop_and_back(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((120, 160), np.uint8)
    cv2.ellipse(mask, (rng.uniform(10, 110, 2), rng.uniform(10, 90, 2), rng.uniform(0, 180)), 255, -1)
    x, y, width, height = cv2.boundingRect(mask)
    box = clipped(np.array([x, y, x + width, y + height]) + rng.normal(0, 1, 4), 160, 120)
    batch = _batch(cv2.merge([mask] * 3), (mask > 0).astype(np.int16), box[None])
    look = looks.looks_at(batch, batch.boxes[:, 1], torch.zeros(1, dtype=int))
    shares = 0.002 + 0.996 * torch.pixel_shuffle(look.shapes, 4)[0, 0].numpy()
    back = crops.pasted(np.log(shares / (1 - shares)), box, mask.shape)
    assert (back != (mask > 0)).sum() < 0.04 * back.sum()


@pytest.mark.parametrize("seed", range(3))
def test_training_crops_a_tile_as_detection_crops_a_whole_image(seed):
    rng, nothing = np.random.default_rng(seed), np.zeros(0, int)
    images = [cv2.blur(each, (3, 3)) for each in rng.integers(0, 256, (8, 48, 64, 3), np.uint8)]
    tiles = [
        examples.Example(each, np.zeros((48, 64), np.int16), np.zeros((0, 4)), nothing, nothing > 0)
        for each in images
    ]
    batch = examples.stacked([examples.mosaic([tiles[at : at + 2], tiles[at + 2 : at + 4]]) for at in (0, 4)])
    corners = rng.uniform(-8, 38, (20, 2))
    boxes = clipped(np.hstack([corners, corners + rng.uniform(12, 40, (20, 2))]), 64, 48)
    look = looks.looks_at(
        batch, torch.tensor(np.add(boxes, (64, 0, 64, 0))).float(), torch.ones(20, dtype=int)
    )
    assert np.abs(look.crops.permute(0, 2, 3, 1).numpy() - crops.crops_of(images[5], boxes)).max() < 0.06


def test_a_mirrored_batch_keeps_its_boxes_on_its_objects():
    owners = np.zeros((96, 128), np.int16)
    owners[10:40, 50:70] = 2
    mirror = _batch(
        cv2.merge([owners.astype(np.uint8)] * 3), owners, np.array([[0] * 4, [50, 10, 70, 40]])
    ).mirrored()
    x, y, width, height = cv2.boundingRect(mirror.images[0, ..., 0].numpy())
    assert overlap(mirror.boxes[0, 1].numpy(), np.array([x, y, x + width, y + height])) == 1
    assert (2 * mirror.owners == mirror.images[..., 0]).all()


def test_new_classes_are_learned(command, crosses):
    status, result = command("train", crosses, "--out", "mine.onnx", "--steps", 40)
    assert (status, result["steps"], result["masks"]) == (0, 40, False)
    assert spaniel.load_detector("mine.onnx").labels == ("red cross", "blue cross")
    _, before = command("evaluate", crosses)
    _, after = command("evaluate", crosses, "--model", "mine.onnx")
    assert after["any_class"]["ap50_95"] > before["any_class"]["ap50_95"]
    assert command("train", crosses, "--out", "mine.onnx")[0] == 2


def test_an_interruption_keeps_the_model_so_far(crosses, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    result = spaniel.train(crosses, tmp_path / "out" / "mine.onnx", progress=interrupt)
    assert (result["interrupted"], result["steps"]) == (True, 1)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine.onnx"]
    assert spaniel.load_detector(result["model"]).labels == ("red cross", "blue cross")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--minutes", 0), "above 0"),
        (("--rename", "mug=cup"), 'No class "mug"'),
        (("--rename", "red cross=,blue cross="), "at least two labelled images"),
        (("--start", "gone.onnx"), "no such model"),
    ],
)
def test_a_bad_request_is_refused_before_training(command, crosses, options, message):
    status, result = command("train", crosses, "--out", "mine.onnx", *options)
    assert (status, message in result["error"], Path("mine.onnx").exists()) == (2, True, False)


def test_a_mission_files_object_joins_the_shipped_classes(command, monkeypatch):
    monkeypatch.setattr(renders, "_JUDGED", ("search",))
    Path("mission.yaml").write_text("objects: {rod: {parts: [{shape: box, size: [0.2, 0.03, 0.03]}]}}")
    status, result = command(
        "train", "renders", "--mission", "mission.yaml", "--steps", 1, "--out", "rod.onnx"
    )
    assert (status, result["labels"]) == (0, ["ball", "cube", "bottle", "book", "rod"])
    assert load_onnx(Path("rod.onnx")).card.hidden == ("can", "cone", "box")
