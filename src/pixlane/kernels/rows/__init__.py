"""Ways to move the elements of rows around, which several kernels build on."""
