"""Recording the kernels, copies and cuBLAS calls of the user's program."""
