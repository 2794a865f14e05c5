from dataclasses import replace
from itertools import chain, repeat

from spaniel.api.detectors import load_detector
from spaniel.api.run import Run, methods_for
from spaniel.mission.events import Looked


class Wavering:
    """Sees a cube at first, and then a box."""

    labels = ("ball", "cube", "bottle", "box")

    def __init__(self):
        self._blobs, self._names = load_detector("blobs"), chain(["cube"] * 2, repeat("box"))

    def detect(self, image, masks=False):
        found = self._blobs.detect(image, masks)
        return [replace(one, label=next(self._names)) if one.label == "cube" else one for one in found]


def test_a_look_alike_outvotes_a_false_label_and_is_never_shown(room):
    plain = room(("cube", 3.2, 1.2), ("bottle", 4.5, 2.9), search_only=True)
    methods = replace(methods_for(plain.settings), scout=Wavering())
    run, shown = Run(plain.settings, methods, plain.world), set()
    run.listen(lambda event: isinstance(event, Looked) and shown.update(one.label for one in event.objects))
    assert [each["label"] for each in run.play()["objects"]] == ["bottle"]
    assert shown == {"bottle", "cube"}
    assert {entry.label for entry in run.mission.state.objects.objects()} == {"bottle", "box"}


def test_the_shipped_network_names_look_alikes_to_the_search_alone(room):
    methods = methods_for(room(model=None).settings)
    assert set(methods.scout.labels) - set(methods.detector.labels) == {"can", "cone", "box"}
