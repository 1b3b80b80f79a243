"""From speech to models: the background, its calibration and each speaker's voiceprints."""
