"""Samples to features: frames, pitch, VAD, MFCC and DMFCC, on floats or integers."""
