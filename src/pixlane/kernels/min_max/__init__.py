"""The extremes of an array along any axes: the MinMax kernel."""
