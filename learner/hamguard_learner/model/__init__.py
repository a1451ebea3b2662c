"""What serves a verdict: the stages, the threshold, the online layer and the memory of reports."""
