"""A named ROS 2 node."""

import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from cyclonedds import builtin
from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

from spaniel.drivers.ros import wire
from spaniel.errors import SpanielError

_GRAPH = "ros_discovery_info", "rmw_dds_common/msg/ParticipantEntitiesInfo"
_FAST_DDS = "<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>"
"""Without this, Cyclone and Fast DDS disagree on the larger types, and those never arrive."""
_THIS_COMPUTER = """
    <General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
    <AllowMulticast>false</AllowMulticast></General>
    <Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>100</MaxAutoParticipantIndex>
    <Peers><Peer address="127.0.0.1"/></Peers></Discovery>"""
_MOST_DOMAINS = 232


@dataclass(frozen=True)
class Offer:
    """What a topic's publishers offer."""

    type: str
    reliable: bool
    latched: bool


def reaches_network() -> bool:
    """As ROS's own variables say. With none of them set, the node stays on this computer."""
    only, reach = os.getenv("ROS_LOCALHOST_ONLY"), os.getenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "").upper()
    return only != "1" and (reach in ("SUBNET", "SYSTEM_DEFAULT") or (only == "0" and not reach))


def domain_id() -> int:
    text = os.getenv("ROS_DOMAIN_ID", "").strip() or "0"
    if not text.isdecimal() or int(text) > _MOST_DOMAINS:
        raise SpanielError(f'ROS_DOMAIN_ID is "{text}", but must be a number from 0 to {_MOST_DOMAINS}.')
    return int(text)


class Node:
    """Use it in a `with` block, from one thread, and call `spin` a few times a second."""

    def __init__(self, name: str) -> None:
        self._name, own = name, os.getenv("CYCLONEDDS_URI")
        reach = "" if own or reaches_network() else _THIS_COMPUTER
        config = f"<CycloneDDS><Domain>{_FAST_DDS}{reach}</Domain></CycloneDDS>"
        try:
            self._domain = Domain(domain_id(), f"{config},{own}" if own else config)
            self._participant = DomainParticipant(domain_id())
        except DDSException as error:
            raise SpanielError(f"Cannot join ROS 2: {error}. Check CYCLONEDDS_URI and the network.") from None
        self._publications = builtin.BuiltinDataReader(self._participant, builtin.BuiltinTopicDcpsPublication)
        self._topics: dict[str, Any] = {}
        self._writers: dict[str, Any] = {}
        self._readers: dict[str, Any] = {}
        self.offers: dict[str, Offer] = {}
        self._graph = DataReader(
            self._participant, self._topic(*_GRAPH, "jazzy"), _qos(True, True, 100), None
        )
        self._announcer: Any = None
        self._gid_bytes = 0
        self._announced: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Lets the last messages arrive."""
        with suppress(DDSException):
            all(writer.wait_for_acks(duration(seconds=0.5)) for writer in self._writers.values())
        for entity in (*self._writers.values(), *self._readers.values(), self._participant, self._domain):
            entity.__del__()

    def advertise(self, topic: str, kind: str, latched: bool = False, depth: int = 10) -> None:
        if topic not in self._writers:
            qos = _qos(True, latched, 1 if latched else depth)
            self._writers[topic] = DataWriter(self._participant, self._topic(f"rt{topic}", kind), qos)

    def wanted(self, topic: str) -> bool:
        """Whether anyone subscribes to an advertised topic."""
        return bool(self._writers[topic].get_publication_matched_status().current_count)

    def publish(self, topic: str, content: Any) -> None:
        """A subscriber that has hung loses the message, and holds nobody up."""
        writer = self._writers[topic]
        with suppress(DDSException):
            writer.write(wire.sample(writer.data_type, wire.encoded(content)))

    def subscribe(self, topic: str, offer: Offer, depth: int = 10) -> None:
        qos = _qos(offer.reliable, offer.latched, depth)
        self._readers[topic] = DataReader(self._participant, self._topic(f"rt{topic}", offer.type), qos)

    def unsubscribe(self, topic: str) -> None:
        self._readers.pop(topic).__del__()

    def take(self, topic: str) -> list[bytes]:
        """The CDR bytes of the messages that have come since the last call."""
        return [each.cdr for each in self._readers[topic].take(1000) if each.sample_info.valid_data]

    def spin(self) -> None:
        """Learn what others publish, and tell them who we are."""
        for each in self._publications.take(1000):
            ours = each.participant_key == self._participant.guid
            if each.sample_info.valid_data and not ours and each.topic_name.startswith("rt/"):
                reliable = isinstance(each.qos[Policy.Reliability], Policy.Reliability.Reliable)
                latched = each.qos[Policy.Durability] == Policy.Durability.TransientLocal
                offer = Offer(wire.ros_type_name(each.type_name), reliable, latched)
                old = self.offers.get(topic := each.topic_name[2:], offer)
                self.offers[topic] = Offer(old.type, old.reliable and reliable, old.latched and latched)
        self._announce()

    def _topic(self, name: str, kind: str, layout: str = "humble") -> Any:
        if name not in self._topics:
            self._topics[name] = Topic(self._participant, name, wire.dds_type(kind, layout))
        return self._topics[name]

    def _announce(self) -> None:
        """Humble's ids have 24 bytes and later ones 16, so we answer in the form that we first hear."""
        for each in self._graph.take(100):
            if each.sample_info.valid_data and not self._gid_bytes:
                self._gid_bytes = 24 if each.cdr[20:28] == bytes(8) else 16
                self._announcer = DataWriter(self._participant, self._topic(*_GRAPH), _qos(True, True, 1))
        if not self._gid_bytes or self._announced == (state := (*self._readers, "", *self._writers)):
            return

        def text(value: str) -> bytes:
            return struct.pack("<I", len(value) + 1) + value.encode().ljust(len(value) // 4 * 4 + 4, b"\0")

        def gids(*entities: Any) -> bytes:
            return b"".join(each.guid.bytes.ljust(self._gid_bytes, b"\0") for each in entities)

        cdr = b"\0\1\0\0" + gids(self._participant) + struct.pack("<I", 1) + text("/") + text(self._name)
        for entities in (self._readers, self._writers):
            cdr += struct.pack("<I", len(entities)) + gids(*entities.values())
        self._announcer.write(wire.sample(self._announcer.data_type, cdr))
        self._announced = state


def _qos(reliable: bool, latched: bool, depth: int) -> Any:
    return Qos(
        Policy.Reliability.Reliable(duration(milliseconds=10)) if reliable else Policy.Reliability.BestEffort,
        Policy.Durability.TransientLocal if latched else Policy.Durability.Volatile,
        Policy.History.KeepLast(depth),
        Policy.DataRepresentation(use_cdrv0_representation=True),
    )
