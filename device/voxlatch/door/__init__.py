"""The door's behavior as pure state and policy, without I/O. The time is passed in."""
