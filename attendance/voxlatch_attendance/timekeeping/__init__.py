"""Working days and hours, computed from presence events without any I/O."""
