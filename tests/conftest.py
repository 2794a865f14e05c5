import json
from pathlib import Path

import pytest

from spaniel.cli import main


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data. Tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is not here")
    return folder


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `spaniel ARGUMENTS --json` in a scratch folder. Returns the exit status and the JSON."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run
