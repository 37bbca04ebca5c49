"""Borders around images, in place or on a copy: the FillBorder kernel."""
