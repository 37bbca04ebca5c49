"""Resize: the Scale kernel."""
