"""The `voxlatchd` daemon, which connects the door's components, and its administrative commands."""
