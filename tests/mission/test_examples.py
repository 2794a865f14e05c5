import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["mission_from_python", "own_detector", "own_robot"])
def test_the_example_delivers(name, tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "examples" / f"{name}.py"
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(script), run_name="__main__")["result"]
    assert (result["outcome"], result["delivered"]) == ("done", 1)
