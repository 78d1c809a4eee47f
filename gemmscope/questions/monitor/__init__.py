"""What is the GPU doing right now: tensor cores, CUDA cores, memory, or waiting?"""
