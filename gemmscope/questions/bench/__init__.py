"""How do our own kernels stand beside cuBLAS?"""
