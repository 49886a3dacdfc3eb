"""From the best trials to a model: refitting, combining, calibrating, deciding, and the model file."""
