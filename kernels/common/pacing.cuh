// Keeps the blocks of a persistent kernel in step from wave to wave.
//
// The blocks of a wave share their loads through L2 only while they are at about the same K. Left alone they drift
// apart, by half a tile over 8192³, and the SM clock falls as they do, presumably from the power that the extra loads take.
#pragma once
#include "common/schedule.cuh"

class Pacing {
    // As parts. With a shorter K, L2 can hold all that a wave reads.
    static constexpr int LEAST_DEPTH = 2 * 4096;
    static constexpr int MOST_LOOKS = 64, NS_BETWEEN_LOOKS = 200;

    const Problem& p;
    bool patient = true;

    // Stream-K is for a few waves only, and its shares are out of step by design.
    __device__ bool applies() const { return !STREAM_K && p.k >= LEAST_DEPTH; }
    __device__ u32 finished() const { return *static_cast<volatile u32*>(&p.hybrid.outlook->finished_tiles); }

public:
    __device__ Pacing(const Problem& p) : p(p) {}

    __device__ void arrive() const {
        if (applies() && threadIdx.x == 0) atomicAdd(&p.hybrid.outlook->finished_tiles, 1);
    }

    // By a whole warp. Beside another stream some blocks may not be resident, so after one wait in vain it gives up.
    __device__ void wait_for_wave(const Schedule& schedule) {
        if (!applies() || schedule.is_last()) return;
        const u32 wanted = (schedule.index / gridDim.x + 1) * gridDim.x;
#pragma unroll 1
        for (int looks = 1; patient && __any_sync(~0u, finished() < wanted); ++looks) {
            __nanosleep(NS_BETWEEN_LOOKS);
            patient = looks < MOST_LOOKS;
        }
    }
};
