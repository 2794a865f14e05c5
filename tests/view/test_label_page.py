import json
from http.client import HTTPConnection
from threading import Thread

import numpy as np
import pytest

from spaniel import SpanielError
from spaniel.formats.datasets import read_dataset
from spaniel.formats.images import write_image
from spaniel.formats.labelled_folder import LabelledFolder
from spaniel.view.label_page import LabelServer


class SameColour:
    """Stands in for SAM: the object is whatever has the colour of the clicked pixel."""

    def encode(self, image):
        return image

    def masks(self, image, prompt):
        return [(image == image[int(prompt[1]), int(prompt[0])]).all(axis=2)]


@pytest.fixture
def ask(tmp_path):
    image = np.zeros((50, 100, 3), np.uint8)
    image[10:30, 20:60] = 200
    for name in ("a.png", "day two/a.png", "b.bmp"):
        write_image(tmp_path / "photos" / name, image)
    with LabelServer(
        LabelledFolder(tmp_path / "photos", tmp_path / "set", ["mug"]), SameColour(), 0
    ) as server:

        def ask(path, body=None, secret=server.secret):
            connection = HTTPConnection(*server.server_address)
            connection.request("POST" if body else "GET", f"/{secret}/{path}", body and json.dumps(body))
            with connection.getresponse() as reply:
                return json.load(reply) if reply.status == 200 else reply.read().decode()

        assert server.server_address[0] == "127.0.0.1"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield ask
        server.shutdown()


def test_clicks_become_a_data_set_that_can_be_taken_up_again(ask, tmp_path):
    for number in range(3):
        (outline,) = ask(f"outlines/{number}", {"at": [0.4, 0.4]})
        ask(f"objects/{number}", {"objects": [{"label": "mug", "outline": outline}]})
    ask("objects/2", {"objects": None})
    assert [photo["done"] for photo in ask("photos")["photos"]] == [True, True, False]
    photos = read_dataset(tmp_path / "set").photos
    assert [photo.split for photo in photos] == ["train", "val"]
    assert photos[1].objects[0].box == pytest.approx([0.2, 0.2, 0.6, 0.6])
    again = LabelledFolder(tmp_path / "photos", tmp_path / "set", ["plate"])
    assert (again.classes, again.objects(0)[0].label) == (["mug", "plate"], "mug")


def test_bad_requests_get_a_reason(ask):
    assert "whole address" in ask("photos", secret="")
    assert "no photograph 3" in ask("objects/3")
    assert "The prompt" in ask("outlines/0", {"at": [2, 0]})
    assert 'No class "cup"' in ask("objects/0", {"objects": [{"label": "cup", "outline": [[0, 0]] * 3}]})


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(SpanielError, match="did not make"):
        LabelledFolder(tmp_path, tmp_path, ["mug"])
