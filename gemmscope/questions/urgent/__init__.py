"""Can a small kernel start while a large GEMM fills the GPU?"""
