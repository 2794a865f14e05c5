from itertools import islice

import pytest

torch = pytest.importorskip("torch")

from spaniel.training import rehearsal  # noqa: E402


def test_the_store_of_renders_wraps_round_whatever_the_number_of_fresh_ones(monkeypatch):
    monkeypatch.setattr(rehearsal, "_KEPT_BATCHES", 2)
    batches = rehearsal.rehearsed(0, {}, torch.device("cpu"), rehearsal.Pace(batch=2, fresh=3, workers=0))
    assert [len(batch.images) for batch in islice(batches, 3)] == [2, 2, 2]
