"""Publishes events over MQTT, with a sensor for each camera that Home Assistant discovers."""

import json
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from edgefas.errors import Error, InputError
from edgefas.video.addresses import slug
from edgefas.video.events import VALID_SECONDS, Event, TrackEvent, as_record
from edgefas.video.sinks.network import refuse_expired, split_address


class Mqtt:
    """A sink that publishes to a broker, and reconnects when the broker is lost.

    No verdict is retained or queued for later, since a stale `live` must reach nobody.

    Args:
        address: An mqtt:// or mqtts:// URL. Its path is the topics' prefix.
        cameras: The cameras' names.

    Raises:
        InputError: The address cannot be used.
    """

    def __init__(self, address: str, cameras: Iterable[str]) -> None:
        parts = split_address(address, ("mqtt", "mqtts"))
        self._prefix = parts.path.strip("/") or "edgefas"
        if not re.fullmatch(r"[\w/-]+", self._prefix, re.ASCII):
            raise InputError(
                "The MQTT address's path is the topics' prefix: letters, digits, _, - and /."
            )
        self._availability = f"{self._prefix}/available"
        self._live: dict[str, dict[int, TrackEvent]] = {camera: {} for camera in cameras}
        self._connected = threading.Event()
        self._client = client = mqtt.Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(
                unquote(parts.username), parts.password and unquote(parts.password)
            )
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._announce
        client.connect_async(
            str(parts.hostname),
            parts.port or (8883 if parts.scheme == "mqtts" else 1883),
            keepalive=5,
        )
        client.loop_start()
        self._connected.wait(1)  # Without this wait the first events would be lost.

    def _announce(
        self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any
    ) -> None:
        """Publish the sensors on every connection, since a restarted broker may have lost them."""
        if reason.is_failure:
            return
        for camera in self._live:
            identity = f"{slug(self._prefix)}_{slug(camera)}"
            sensor = {
                "name": "Live person",
                "unique_id": identity,
                "device": {"identifiers": [identity], "name": camera, "manufacturer": "edgefas"},
                "device_class": "occupancy",
                "state_topic": f"{self._prefix}/{slug(camera)}/live",
                "availability_topic": self._availability,
                "off_delay": int(VALID_SECONDS),  # The sensor turns off unless it is renewed.
            }
            client.publish(
                f"homeassistant/binary_sensor/{identity}/config", json.dumps(sensor), retain=True
            )
        client.publish(self._availability, "online", retain=True)
        self._connected.set()

    def _publish(self, topic: str, payload: str) -> None:
        message = self._client.publish(f"{self._prefix}/{topic}", payload)
        with suppress(RuntimeError):  # This is how paho reports a lost connection.
            message.wait_for_publish(1)  # Otherwise paho's own queue would grow without a bound.
            if message.is_published():
                return
        raise Error("the broker cannot be reached, or refuses the login")

    def send(self, event: Event) -> None:
        """Publish an event, and the state of its camera's sensor.

        Args:
            event: An event of any kind.

        Raises:
            Error: The broker did not get it, or it is a `live` that has expired.
        """
        refuse_expired(event)
        topic = slug(event.camera)
        if isinstance(event, TrackEvent):
            tracks = self._live[event.camera] | {event.track: event}
            live = self._live[event.camera] = {n: e for n, e in tracks.items() if e.seconds_left()}
            # Only a live event may say ON, since each ON starts the sensor's timer again.
            if event.track in live or not live:
                self._publish(f"{topic}/live", "ON" if live else "OFF")
        self._publish(f"{topic}/events", json.dumps(as_record(event)))

    def close(self) -> None:
        """Mark the sensors as unavailable, and disconnect."""
        self._client.publish(self._availability, "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()
