"""MQTT discovery payloads that present the door as a Home Assistant device."""

from typing import Any, get_args

from voxlatch.door.events import EventType
from voxlatch.mqtt.schema import build_topic
from voxlatch.settings import Settings

STATUS_TOPIC = "homeassistant/status"
_PRESENCE_CONDITION = "value_json.event_type in ('granted', 'identified')"
_OPTIONAL_PLATFORMS = {
    "lock": "binary_sensor",
    "contact": "binary_sensor",
    "unlock": "button",
    "lockdown": "switch",
}


def build_discovery_topic(door: str) -> str:
    """Return the topic of `door`. The name is a whole level, as Mosquitto's ACL requires of `%u`."""
    return f"homeassistant/device/voxlatch/{door}/config"


def build_discovery_payloads(settings: Settings) -> list[dict[str, Any]]:
    """Return the payloads to publish, in order.

    Home Assistant keeps an entity that is merely omitted, and removes one that has only its platform.
    """
    config = _build_device_config(settings)
    removals = {
        key: {"platform": platform}
        for key, platform in _OPTIONAL_PLATFORMS.items()
        if key not in config["components"]
    }
    return [config | {"components": config["components"] | removals}, config] if removals else [config]


def _build_device_config(settings: Settings) -> dict[str, Any]:
    door, policy = settings.name, settings.policy
    event_topic, health_topic = build_topic(door, "event"), build_topic(door, "health")

    def build_binary_sensor(name: str, device_class: str, condition: str) -> dict[str, object]:
        template = f"{{{{ 'ON' if value_json.{condition} else 'OFF' }}}}"
        sensor = {"platform": "binary_sensor", "name": name, "device_class": device_class}
        return sensor | {"state_topic": health_topic, "value_template": template}

    # The timestamp makes each command single-use and short-lived.
    command_options = {
        "command_topic": build_topic(door, "command"),
        "command_template": '{"command": "{{ value }}", "time": {{ now().timestamp() }} }',
        "retain": False,
    }
    components: dict[str, dict[str, object]] = {
        "event": {
            "platform": "event",
            "name": "Event",
            "state_topic": event_topic,
            "event_types": get_args(EventType),
        },
        "last_person": {
            "platform": "sensor",
            "name": "Last person",
            "state_topic": event_topic,
            "value_template": f"{{{{ value_json.speaker if {_PRESENCE_CONDITION} else this.state }}}}",
        },
        "microphone": build_binary_sensor("Microphone", "problem", "microphone != 'ok'"),
        "journal": build_binary_sensor("Journal", "problem", "journal != 'ok'"),
    }
    if settings.lock:
        components["lock"] = build_binary_sensor("Lock", "lock", "lock == 'unlocked'")
    if settings.pins.contact:
        components["contact"] = build_binary_sensor("Door", "door", "contact == 'open'")
    if policy.remote_unlock:
        components["unlock"] = {
            "platform": "button",
            "name": "Unlock",
            "payload_press": "unlock",
            **command_options,
        }
    if policy.remote_lockdown:
        components["lockdown"] = {
            "platform": "switch",
            "name": "Lockdown",
            "state_topic": health_topic,
            "value_template": "{{ 'lockdown' if value_json.lockdown else 'release' }}",
            "payload_on": "lockdown",
            "payload_off": "release",
            **command_options,
        }
    return {
        "device": {"identifiers": [f"voxlatch_{door}"], "name": f"voxlatch {door}", "model": "voxlatch"},
        "origin": {"name": "voxlatch"},
        "availability_topic": build_topic(door, "availability"),
        "components": {
            key: component | {"unique_id": f"voxlatch_{door}_{key}"} for key, component in components.items()
        },
    }
