"""Pooling boxes out of feature maps: the RoIAlign kernel."""
