"""Runs an unedited SDK script against a virtual Spot: `python -m ...launcher CERTIFICATE PORT SCRIPT [ARGS]`.

The SDK has no setting for a certificate or a port, so its `create_robot` is wrapped. Whatever address the
script names, it gets the virtual Spot, and can never reach a real robot.
"""

import runpy
import sys
from pathlib import Path
from typing import Any

from bosdyn.client.sdk import Sdk


def main() -> None:
    certificate, port, *sys.argv = sys.argv[1:]
    create_robot = Sdk.create_robot

    def create_virtual_robot(sdk: Any, address: str, name: str | None = None) -> Any:
        sdk.cert = Path(certificate).read_bytes()
        robot = create_robot(sdk, "127.0.0.1", name)
        robot.update_secure_channel_port(int(port))
        return robot

    Sdk.create_robot = create_virtual_robot
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
