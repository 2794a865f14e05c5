"""The gRPC server: TLS on loopback, tokens, headers, and a world that keeps up with the clock."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, Self

import grpc
import numpy as np
from bosdyn.api.header_pb2 import CommonError
from google.protobuf.message_factory import GetMessageClass

from spaniel.errors import SpanielError
from spaniel.formats.spot_messages import time_fields
from spaniel.geometry import Array
from spaniel.robot import Clock
from spaniel.robot.wall_clock import WallClock
from spaniel.sim.virtual_spot.access import Access
from spaniel.sim.virtual_spot.certificate import new_certificate
from spaniel.sim.virtual_spot.commands import Commands
from spaniel.sim.virtual_spot.estop import Estop
from spaniel.sim.virtual_spot.faults import SLOW_SECONDS, Fault
from spaniel.sim.virtual_spot.images import Images
from spaniel.sim.virtual_spot.leases import Leases
from spaniel.sim.virtual_spot.machine import Fields, Machine, RefusalError
from spaniel.sim.virtual_spot.manipulation import Manipulation
from spaniel.sim.virtual_spot.power import Keepalive, Power
from spaniel.sim.virtual_spot.state import State
from spaniel.sim.virtual_spot.terrain import Terrain
from spaniel.sim.world import World

HOST = "127.0.0.1"
_SERVICES = {  # The name in the directory: the module of `bosdyn.api` that describes it.
    "robot-id": "robot_id",
    "auth": "auth",
    "directory": "directory",
    "time-sync": "time_sync",
    "data-buffer": "data_buffer",
    "lease": "lease",
    "estop": "estop",
    "keepalive": "keepalive.keepalive",
    "power": "power",
    "robot-state": "robot_state",
    "robot-command": "robot_command",
    "image": "image",
    "local-grid-service": "local_grid",
    "ray-cast": "ray_cast",
    "manipulation": "manipulation_api",
}
_OPEN = ("robot-id", "auth")
_IDLE_SECONDS = 0.05
_LONGEST_SILENCE = 2.0


class VirtualSpot:
    """Binds a port at once (0 for any), and serves inside a `with` block.

    Attributes:
        certificate: in PEM form. Its key never leaves memory.
    """

    def __init__(
        self,
        world: World,
        login: tuple[str, str],
        port: int = 0,
        faults: Sequence[Fault] = (),
        drops: Sequence[Array] = (),
        clock: Clock | None = None,
        seed: int = 0,
    ) -> None:
        """The world follows `clock`, which is real time by default."""
        self.machine = machine = Machine(world, clock or WallClock(), faults)
        described = {
            name: next(
                iter(import_module(f"bosdyn.api.{module}_service_pb2").DESCRIPTOR.services_by_name.values())
            )
            for name, module in _SERVICES.items()
        }
        self._access = Access(machine, *login, {name: each.full_name for name, each in described.items()})
        self.leases, self.estop = Leases(machine), Estop(machine)
        keepalive = Keepalive(machine, self.leases)
        parts = (
            self._access,
            self.leases,
            self.estop,
            keepalive,
            Power(machine, self.leases, self.estop, keepalive),
            State(machine, self.estop),
            Commands(machine, self._access, self.leases),
            Images(machine, np.random.default_rng([seed, 2])),
            Terrain(machine, drops),
            Manipulation(machine, self.leases),
        )
        handlers = [self._service(name, service, parts) for name, service in described.items()]
        self._pool = ThreadPoolExecutor(16)
        self._server = grpc.server(self._pool, handlers, options=[("grpc.so_reuseport", 0)])
        key, self.certificate = new_certificate()
        try:
            credentials = grpc.ssl_server_credentials([(key, self.certificate)])
            self.port: int = self._server.add_secure_port(f"{HOST}:{port}", credentials)
        except RuntimeError:
            raise SpanielError(f"Cannot listen on port {port}. Choose another with --port.") from None
        self._closing = threading.Event()
        self._ticker = threading.Thread(target=self._keep_time, daemon=True)

    @property
    def url(self) -> str:
        return f"spot://{HOST}:{self.port}"

    def __enter__(self) -> Self:
        self.machine.start_clock()
        self._began = self.machine.physics.now(), time.process_time()
        self._server.start()
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.stop(None).wait()
        self._ticker.join()
        self._pool.shutdown()

    def inject(self, name: str) -> None:
        """Start a fault now. It lasts until `heal`."""
        with self.machine.lock:
            self.machine.catch_up()
            self.machine.faults.append(Fault.parse(name))

    def heal(self) -> None:
        with self.machine.lock:
            self.machine.catch_up()
            self.machine.faults.clear()

    def score(self) -> dict[str, Any]:
        """The referee's figures. It never learns what the client believes, so two of them are None."""
        machine = self.machine
        with machine.lock:
            machine.catch_up()
            return machine.referee.score() | {
                "found": None,
                "phantoms": None,
                "collided": [
                    f"{each.what} at {each.time - self._began[0]:.1f} s"
                    for each in machine.referee.collisions
                ],
                "robot_seconds": round(machine.physics.now() - self._began[0], 2),
                "cpu_seconds": round(time.process_time() - self._began[1], 2),
                "worst_lag_seconds": round(machine.worst_lag, 3),
                "last_moved": round(machine.moved_at, 2) if machine.moved_at > 0 else None,
            }

    def _keep_time(self) -> None:
        while not self._closing.wait(_IDLE_SECONDS):
            with self.machine.lock:
                self.machine.catch_up()

    def _service(self, name: str, service: Any, parts: Sequence[object]) -> Any:
        """The RPC `GetImage` is answered by whichever part has a method `get_image`."""
        methods = {}
        for method in service.methods:
            own = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
            if answer := next((getattr(part, own) for part in parts if hasattr(part, own)), None):
                request, response = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
                methods[method.name] = grpc.unary_unary_rpc_method_handler(
                    self._handler(answer, response, name not in _OPEN),
                    request.FromString,
                    response.SerializeToString,
                )
        return grpc.method_handlers_generic_handler(service.full_name, methods)

    def _handler(self, answer: Callable[[Any], Fields], response: Any, needs_token: bool) -> Any:
        machine = self.machine

        def handle(request: Any, context: Any) -> Any:
            received, error = machine.now(), {"code": CommonError.CODE_OK}
            token = dict(context.invocation_metadata()).get("authorization", "").removeprefix("Bearer ")
            with machine.lock:
                machine.catch_up()
                if not (lost := machine.suffers("link-lost")):
                    if needs_token and not self._access.admits(token):
                        context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token is not valid.")
                    try:
                        fields = answer(request)
                    except RefusalError as refusal:
                        fields, error = (
                            {},
                            {"code": CommonError.CODE_INVALID_REQUEST, "message": str(refusal)},
                        )
            if lost:
                machine.clock.sleep(
                    received + min(context.time_remaining(), _LONGEST_SILENCE) - machine.now()
                )
                context.abort(grpc.StatusCode.UNAVAILABLE, "The link is down.")
            if machine.suffers("slow-replies"):
                machine.clock.sleep(received + SLOW_SECONDS - machine.now())
            header = {
                "request_header": request.header,
                "request_received_timestamp": time_fields(received),
                "response_timestamp": time_fields(machine.now()),
                "error": error,
            }
            return response(header=header, **fields)

        return handle
