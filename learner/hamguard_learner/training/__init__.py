"""Making a model from labelled mail. `train.train` is the way in."""
