"""A paho client with bounded memory per packet, and a network thread that survives exceptions."""

from collections.abc import Callable

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

MAX_PACKET_BYTES = 262_144  # as `max_packet_size` in deploy/mosquitto/voxlatch.conf
_QOS_MASK = 0b0110


class HardenedClient(Client):
    # Called on the network thread after an exception. Returns whether the thread should continue.
    on_crash: Callable[[Exception], bool]

    def loop_forever(self, timeout: float = 1.0, retry_first_connection: bool = False) -> MQTTErrorCode:
        """Restart the loop after an exception, at which paho's thread would end with `is_connected` true."""
        while True:
            try:
                return super().loop_forever(timeout, retry_first_connection)
            except Exception as error:
                if not self.on_crash(error):
                    return MQTTErrorCode.MQTT_ERR_UNKNOWN

    def _sock_recv(self, bufsize: int) -> bytes:
        """Discard the middle of an oversized packet as it arrives.

        paho has no limit of its own, and to disconnect would fetch a retained message again indefinitely.
        MQTT 5's Maximum Packet Size is not used: Mosquitto 2.0.11 stops sending once it has dropped 20
        packets for it. What remains of the packet is acknowledged, and is too long for any consumer.
        """
        del self._in_packet["packet"][MAX_PACKET_BYTES:]
        return super()._sock_recv(min(bufsize, MAX_PACKET_BYTES))

    def _handle_publish(self) -> MQTTErrorCode:
        """Zero the property length of an oversized packet, whose properties may be truncated."""
        if self._in_packet["remaining_length"] > MAX_PACKET_BYTES:
            packet, has_packet_id = self._in_packet["packet"], bool(self._in_packet["command"] & _QOS_MASK)
            packet[2 + int.from_bytes(packet[:2]) + 2 * has_packet_id] = 0  # MQTT 5, section 3.3.2
        return super()._handle_publish()
