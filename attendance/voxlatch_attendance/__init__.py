"""Attendance records, computed from the doors' events.

This package imports only the following modules of `voxlatch`, none of which needs NumPy:

- `voxlatch`, for its version
- `voxlatch.errors` and `voxlatch.paths`, for error reporting
- `voxlatch.mqtt.schema` and `voxlatch.mqtt.connection`, for the messages and the broker connection
- `voxlatch.door.reasons`, for the description of each reason
- `voxlatch.roster.names`, for comparing names
- `voxlatch.roster.manifest` and `voxlatch.roster.lockdown`, for the revisions that `serve --roster` reads
"""
