"""Speaker models and the background that a roster stores: embeddings, GMMs and the speech detector."""
