// Rounding to FP8. Compute capability 8.9 and up.
#pragma once

namespace ptx {

// To nearest even, `low` at the lower address. What lies beyond ±448 becomes ±448.
__device__ inline unsigned short round_to_e4m3_pair(float low, float high) {
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
}

}  // namespace ptx
