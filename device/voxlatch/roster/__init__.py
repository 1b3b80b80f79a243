"""The files that the trainer writes and the door reads."""
