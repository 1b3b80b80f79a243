"""Enrollment: checks a person's recordings, builds their speaker model and adds it to a roster."""
