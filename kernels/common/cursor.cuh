// A place in a ring of STAGES stages. The parity tells this lap's phase of a barrier from the last lap's.
#pragma once
#include "common/problem.cuh"

struct Cursor {
    u32 stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};
