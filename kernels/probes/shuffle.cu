// Ways to permute a warp's 16x8 tile of 16-bit values, two registers to a lane, for the loops of probes/loop.cuh.
//
// With g = lane / 4 and t = lane % 4, register r holds X[8r + g][2t] and X[8r + g][2t + 1]: the layout of an
// MMA's result and of its operand A. As operand B it holds X[8r + 2t][g] and X[8r + 2t + 1][g].
// The permutation is data: questions/shuffle/routes.py works out each route's constants, in the order that they are read.
#include "probes/loop.cuh"
#include "probes/ptx.cuh"

using Tile = u32[2];

template <class Table> struct Route {
    using State = Tile;
    Table table;
    __device__ Route(Inputs& inputs) { inputs.read(table); }
};

// X Q, for an 8x8 matrix Q of zeros and ones.
struct f16_columns : Route<u32> {
    using Route::Route;
    __device__ void step(Tile& x, int) {
        Tile moved = {};
        ptx::mma_16x8x8_f16(moved, x[0], x[1], table);
        x[0] = moved[0], x[1] = moved[1];
    }
};

// P X, for a 16x16 matrix P. The tile goes in as operand B, so with P = I this transposes both 8x8 halves.
struct f16_rows : Route<u32[4]> {
    using Route::Route;
    __device__ void step(Tile& x, int) {
        Tile moved = {};
        ptx::mma_16x8x16_f16(moved, table, x[0], x[1]);
        x[0] = moved[0], x[1] = moved[1];
    }
};

// The integer MMA reads the same registers as bytes, and widens each that it moves to a register of its own.
// So the low bytes and the high bytes take an MMA each, and are then packed again.
__device__ inline void pack(Tile& x, const u32 (&bytes)[2][4]) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
        const u32 even = ptx::pick_bytes(bytes[0][2 * r], bytes[1][2 * r], 0x40);
        const u32 odd = ptx::pick_bytes(bytes[0][2 * r + 1], bytes[1][2 * r + 1], 0x40);
        x[r] = ptx::pick_bytes(even, odd, 0x5410);
    }
}

struct i8_columns : Route<u32[2]> {
    using Route::Route;
    __device__ void step(Tile& x, int) {
        u32 bytes[2][4] = {};
#pragma unroll
        for (int plane = 0; plane < 2; ++plane) ptx::mma_16x8x16_u8(bytes[plane], x[0], x[1], table[plane]);
        pack(x, bytes);
    }
};

struct i8_rows : Route<u32[2][4]> {
    using Route::Route;
    __device__ void step(Tile& x, int) {
        u32 bytes[2][4] = {};
#pragma unroll
        for (int plane = 0; plane < 2; ++plane) ptx::mma_16x8x32_u8(bytes[plane], table[plane], x[0], x[1]);
        pack(x, bytes);
    }
};

// A chain's own tile in shared memory.
union Buffer {
    u32 words[64];
    u16 values[128];

    template <int FIRST = 0> __device__ static Buffer& holding(const Tile& x, int chain) {
        constexpr int MOST_WARPS = 32, MOST_CHAINS = 4;
        __shared__ Buffer buffers[MOST_WARPS][MOST_CHAINS];
        Buffer& buffer = buffers[threadIdx.x / 32][chain];
        __syncwarp();
#pragma unroll
        for (int r = FIRST; r < 2; ++r) buffer.words[32 * r + lane_index()] = x[r];
        __syncwarp();
        return buffer;
    }
};

// Where values travel from lane to lane in twos, each lane packs its four into two words by destination
// and unpacks the two that it fetches. So every word that moves carries 32 useful bits.
// Registers that travel whole need no packing, and a first word that stays in its lane no fetching.
template <bool THROUGH_MEMORY, bool PACKS, int STAYING = 0> struct InTwos : Route<u32[3][2]> {
    using Route::Route;
    __device__ void step(Tile& x, int chain) {
        const auto& [packing, source_lane, unpacking] = table;
        Tile words;
#pragma unroll
        for (int r = 0; r < 2; ++r) words[r] = PACKS ? ptx::pick_bytes(x[0], x[1], packing[r]) : x[r];
        const u32* stored = THROUGH_MEMORY ? Buffer::holding<STAYING>(words, chain).words : nullptr;
#pragma unroll
        for (int r = STAYING; r < 2; ++r)
            words[r] = THROUGH_MEMORY ? stored[32 * r + source_lane[r]] : __shfl_sync(~0u, words[r], source_lane[r]);
#pragma unroll
        for (int r = 0; r < 2; ++r) x[r] = ptx::pick_bytes(words[0], words[1], unpacking[r]);
    }
};

using shfl_whole = InTwos<false, false>;
using shfl_packed = InTwos<false, true>;
using shfl_half = InTwos<false, true, 1>;
using shared_whole = InTwos<true, false>;
using shared_packed = InTwos<true, true>;
using shared_half = InTwos<true, true, 1>;

// Gathers four single values, which serves any permutation.
struct shared_values : Route<u32[4]> {
    using Route::Route;
    __device__ void step(Tile& x, int chain) {
        const u16* values = Buffer::holding(x, chain).values;
#pragma unroll
        for (int r = 0; r < 2; ++r) x[r] = ptx::pick_bytes(values[table[2 * r]], values[table[2 * r + 1]], 0x5410);
    }
};

struct movmatrix {
    using State = Tile;
    __device__ movmatrix(Inputs&) {}
    __device__ void step(Tile& x, int) { x[0] = ptx::transpose_8x8(x[0]), x[1] = ptx::transpose_8x8(x[1]); }
};

template <class Step> struct Twice {
    using State = Tile;
    Step first, second;
    __device__ Twice(Inputs& inputs) : first(inputs), second(inputs) {}
    __device__ void step(Tile& x, int chain) { first.step(x, chain), second.step(x, chain); }
};

// The first product turns the tile's columns into rows and orders them. The second turns it back.
using f16_both = Twice<f16_rows>;
using i8_both = Twice<i8_rows>;
using shfl_twice = Twice<shfl_packed>;

#ifdef PROBES
PROBES
#else
// Permutes tiles[block][register][lane] in place, by the very code that the probes time. A block is one warp.
// ENTRY names it for its ROUTE, since a trace tells kernels apart by name.
extern "C" __global__ void ENTRY(const u32* constants, u32* tiles) {
    Inputs inputs(constants);
    ROUTE route(inputs);
    u32* words = tiles + 64 * blockIdx.x + lane_index();
    Tile x = {words[0], words[32]};
    route.step(x, 0);
    words[0] = x[0], words[32] = x[1];
}
#endif
