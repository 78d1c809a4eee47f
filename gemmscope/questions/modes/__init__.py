"""Under each cuBLAS math mode, what really ran, how fast, and how accurate?"""
