"""Runs Home Assistant's real core and MQTT integration in its own Python, without its online components.

Each input line is a JSON list that is empty or names a service to call. Each reply has all entities' states.
"""

import asyncio
import json
import sys
from pathlib import Path
from types import MappingProxyType

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component


async def main(config_directory, broker_port, http_port):
    Path(config_directory, "configuration.yaml").touch()
    hass = core.HomeAssistant(config_directory)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {"http": {"server_host": "127.0.0.1", "server_port": int(http_port)}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    assert await async_setup_component(hass, "http", config)
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": int(broker_port), "protocol": "5"},
        options={},
        version=2,
        minor_version=1,
        source="user",
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    while line := await asyncio.to_thread(sys.stdin.readline):
        if call := json.loads(line):
            await hass.services.async_call(call[0], call[1], {"entity_id": call[2]}, blocking=True)
        states = {
            entity.entity_id: entity.attributes.get("event_type", entity.state)
            for entity in hass.states.async_all()
        }
        print(json.dumps(states), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
