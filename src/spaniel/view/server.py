"""A viser server that only this computer, and only its own page, can reach."""

import contextlib
import io
import re
import threading
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from spaniel.errors import SpanielError

OFFLINE = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
"""A content security policy under which a page loads nothing from elsewhere."""
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_STARTING = threading.Lock()


def refusal(request: Request) -> str | None:
    """Why a request is not served, if it is not."""
    headers = request.headers
    hosts, origins = headers.get_all("Host"), headers.get_all("Origin")
    # Another site can point its own name at this computer, but the browser then sends that name.
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(hosts[0]):
        return "Open this page as 127.0.0.1 or localhost."
    if "Upgrade" in headers:
        if origins != [f"http://{hosts[0]}"]:
            return "Only Spaniel's own page may connect."
        if f"viser-v{viser.__version__}" not in headers.get_all("Sec-WebSocket-Protocol"):
            return "This page is out of date. Reload it."
    # A query can make viser's page play another site's recording or server, either of which runs scripts.
    return None if request.path == "/" else "Open this page with nothing after the port."


class Server(viser.ViserServer):
    """It prints nothing, and never opens viser's public tunnel. Port 0 is any free one."""

    def __init__(self, port: int) -> None:
        if not (port == 0 or 1024 <= port <= 64000):
            raise SpanielError(f"--port is {port}, but must be from 1024 to 64000, or 0 for any.")
        serve, guarded = websockets.asyncio.server.serve, threading.Event()

        def guarded_serve(*arguments: Any, process_request: Any, **keywords: Any) -> Any:
            def checked(connection: ServerConnection, request: Request) -> Response | None:
                if why := refusal(request):
                    process_request(connection, request)  # Which quietens the log of refused handshakes.
                    return connection.respond(HTTPStatus.FORBIDDEN, why)
                response: Response | None = process_request(connection, request)
                if response is not None:
                    response.headers["Content-Security-Policy"] = f"{OFFLINE}; frame-ancestors 'none'"
                return response

            guarded.set()
            return serve(*arguments, process_request=checked, **keywords)

        # viser has no way to pass a check on requests to its server.
        with _STARTING, patch.object(websockets.asyncio.server, "serve", guarded_serve), _silence():
            super().__init__(host="127.0.0.1", port=port, label="Spaniel", verbose=False)
        if not guarded.is_set():
            self.stop()
            raise SpanielError(
                f"viser {viser.__version__} cannot be guarded against other sites; install 1.1."
            )
        self.url = f"http://127.0.0.1:{self.get_port()}"
        self.gui.configure_theme(
            dark_mode=True,
            show_logo=False,
            show_share_button=False,
            brand_color=(225, 160, 20),
        )

        self.gui.main_panel.dock_right()
        self.gui.main_panel.set_width(388)

    def request_share_url(self, verbose: bool = True) -> None:
        return None

    def stop(self) -> None:
        with _silence():
            super().stop()


def _silence() -> contextlib.AbstractContextManager[Any]:
    return contextlib.redirect_stdout(io.StringIO())
