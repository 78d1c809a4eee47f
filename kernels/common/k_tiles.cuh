// K tiles in shared memory, and how a block's threads share the copying of one.
#pragma once
#include "common/problem.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/opaque.cuh"

// One K tile of an operand in shared memory. PAD elements after each row move the rows that a warp
// reads together into different banks. With PAD = 0 a swizzle does that at no cost in space:
// each row's 16-byte vectors are permuted by its number.
template <int EXTENT, bool IS_K_MAJOR, int PAD> struct KTile {
    static constexpr bool K_MAJOR = IS_K_MAJOR;
    static constexpr int ROWS = K_MAJOR ? EXTENT : TILE_K, COLUMNS = K_MAJOR ? TILE_K : EXTENT;
    static constexpr int STRIDE = COLUMNS + PAD;
    static_assert(PAD > 0 || (K_MAJOR && COLUMNS == 8 * VECTOR), "the swizzle is for rows of 128 bytes");

    Element elements[ROWS * STRIDE];

    static __device__ int offset(u32 row, u32 column) {
        return row * STRIDE + (PAD ? column : column ^ (row % 8 * VECTOR));
    }
    // The element at (mn + down, k + deep). Constants go in mn and k: kept apart from the lane's own
    // part, they become offsets that cost no register. In a swizzled K tile, mn is a multiple of eight.
    __device__ const Element* at(int mn, int k, int down, int deep) const {
        return K_MAJOR ? elements + offset(down, deep + (PAD ? 0 : k)) + (mn * STRIDE + (PAD ? k : 0))
                       : elements + offset(deep, down) + offset(k, mn);
    }
};

// One thread's part in copying an operand's K tiles. Past the edge of M or N it writes zeros.
template <class Target> struct KTileCopier {
    static constexpr bool K_MAJOR = Target::K_MAJOR;
    static constexpr int PER_ROW = Target::COLUMNS / VECTOR, ROW_STEP = THREADS / PER_ROW;
    static constexpr int COUNT = Target::ROWS / ROW_STEP;
    static_assert(THREADS % PER_ROW == 0 && Target::ROWS % ROW_STEP == 0);

    const u32 row = threadIdx.x / PER_ROW, column = threadIdx.x % PER_ROW * VECTOR;
    const char* source;
    i64 stride;  // in bytes
    int room;  // from this thread's first vector to the edge of M or N

    __device__ KTileCopier(const Matrix<const Element>& matrix, const Tile& tile, int start, int size)
        : stride(matrix.stride * sizeof(Element)), room(size - start - (K_MAJOR ? row : column)) {
        source = reinterpret_cast<const char*>(K_MAJOR ? matrix.at(tile.input, start + row, tile.k_start + column)
                                                       : matrix.at(tile.input, tile.k_start + row, start + column));
    }

    __device__ bool inside(int i) const { return (K_MAJOR ? i * ROW_STEP : 0) < room; }
    __device__ Element* target(Target& k_tile, int i) const {
        return k_tile.elements + Target::offset(row, column) + i * ROW_STEP * Target::STRIDE;
    }

    // For rows that do not start on 16 bytes, which only simt.cu takes: the same vector, an element at a time.
    __device__ void copy_elements(Element* to, const char* from, bool wanted) const {
        static_assert(INPUTS_ALIGNED || !K_MAJOR);
#pragma unroll
        for (int i = 0; i < VECTOR; ++i)
            ptx::copy_async<sizeof(Element)>(to + i, from + i * sizeof(Element), wanted && i < room);
    }

    // The K tile that starts at k = `start`, with zeros from k = `end` on.
    __device__ void copy_ragged(Target& k_tile, int start, int end) const {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int left = end - start - int(K_MAJOR ? column : row + i * ROW_STEP);
            const int count = left <= 0 || !inside(i) ? 0 : K_MAJOR ? min(left, VECTOR) : VECTOR;
            const char* from = source + i * ROW_STEP * stride + start * (K_MAJOR ? sizeof(Element) : stride);
            if constexpr (INPUTS_ALIGNED) ptx::copy_part_async(target(k_tile, i), from, count * sizeof(Element));
            else copy_elements(target(k_tile, i), from, count);
        }
    }

    __device__ void stop() { room = 0; }

    // One of `parts` shares of the next whole K tile.
    __device__ void copy_next(Target& k_tile, int part, int parts) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            if (i * parts / COUNT != part) continue;
            if constexpr (INPUTS_ALIGNED) ptx::copy_async<16>(target(k_tile, i), source, inside(i));
            else copy_elements(target(k_tile, i), source, true);
            source += K_MAJOR && i == COUNT - 1 ? TILE_K * sizeof(Element) - i * ROW_STEP * stride : ROW_STEP * stride;
            ptx::make_opaque(source);
        }
    }
};

// The same for a K-major operand whose K tiles are not: it moves single elements, so each can land anywhere.
// Each row costs a thread a pointer, so it takes two elements of it. Past the edge of M or N it reads the last row
// again, which only feeds accumulators that are never stored.
template <class Target> struct KTileTransposer {
    static constexpr int LANES = TILE_K / 2, ROW_STEP = THREADS / LANES, COUNT = Target::COLUMNS / ROW_STEP;
    static_assert(TILE_K % LANES == 0 && Target::COLUMNS % ROW_STEP == 0);

    const u32 row = threadIdx.x / LANES, deep = threadIdx.x % LANES;
    const Element* sources[COUNT];
    u32 k_tiles_done = 0;
    bool going = true;

    __device__ KTileTransposer(const Matrix<const Element>& matrix, const Tile& tile, int start, int size) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i)
            sources[i] = matrix.at(tile.input, min(start + row + i * ROW_STEP, size - 1), tile.k_start + deep);
    }

    __device__ Element* target(Target& k_tile, int i, int k) const {
        return k_tile.elements + Target::offset(deep, row) + Target::offset(k, i * ROW_STEP);
    }

    __device__ void copy_ragged(Target& k_tile, int start, int end) const {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
#pragma unroll
            for (int k = 0; k < TILE_K; k += LANES)
                ptx::copy_async<sizeof(Element)>(target(k_tile, i, k), sources[i] + start + k, start + k + int(deep) < end);
        }
    }

    __device__ void stop() { going = false; }

    __device__ void copy_next(Target& k_tile, int part, int parts) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            if (i * parts / COUNT != part) continue;
            const Element* source = ptx::opaque_offset(sources[i], k_tiles_done, TILE_K);
#pragma unroll
            for (int k = 0; k < TILE_K; k += LANES)
                ptx::copy_async<sizeof(Element)>(target(k_tile, i, k), source + k, going);
        }
        if (part == parts - 1) ++k_tiles_done;
    }
};

template <class Target, bool STORED_K_MAJOR>
using Copier = typename Choose<STORED_K_MAJOR == Target::K_MAJOR, KTileCopier<Target>, KTileTransposer<Target>>::type;
