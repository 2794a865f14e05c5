import sys

import pytest


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Cyclone DDS runs here")
@pytest.mark.parametrize("name", ["run", "locate", "check"])
def test_ros_names_the_python_that_it_needs(command, tmp_path, name):
    status, answer = command(name, "--ros")
    assert status == 2 and "Python 3.13" in answer["error"]
    assert not list(tmp_path.iterdir())
