"""Measuring the filter on an index of labelled mail, with the service's own code and none of its state."""
