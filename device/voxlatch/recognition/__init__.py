"""From audio to verdicts: endpointing, the scoring pipeline, the challenge and adaptation."""
