"""Keeps `voxlatch.adapters.audiofile.read_audio` importable, as earlier releases documented it."""
