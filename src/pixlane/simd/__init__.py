"""The vector type and its ops, their lowering for each instruction set, and the compile cache."""
