// Accumulators from registers to C, clipped at its edges.
#pragma once
#include "common/problem.cuh"
#include "ptx/convert.cuh"

// The compiler would split a plain assignment into elements, to share code with the clipped case.
template <class Run> __device__ inline void store_whole(void* target, const Run& run) {
    using Bits = typename Choose<sizeof(Run) == 4, u32, typename Choose<sizeof(Run) == 8, uint2, uint4>::type>::type;
    static_assert(sizeof(Bits) == sizeof(Run));
    Bits bits;
    memcpy(&bits, &run, sizeof bits);
    __stwb(static_cast<Bits*>(target), bits);
}

// RUN neighbouring values in C's type.
template <int RUN, class T> __device__ inline Pack<Output, RUN> round_run(const T* values) {
    Pack<Output, RUN> run;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
        if constexpr (is_same<T, Output>) {
            run[i] = values[i];
        } else if constexpr (RUN == 1 || __CUDA_ARCH__ < 800) {
            run[i] = ptx::round_to<Output>(values[i]);
        } else if (i % 2 == 0) {
            const u32 pair = ptx::round_pair<Output>(values[i], values[i + 1]);
            memcpy(&run[i], &pair, sizeof pair);
        }
    }
    return run;
}

// One tile's window on C. It stores runs of RUN neighbours in a row: in one instruction where
// the strides and the edge allow, otherwise one by one.
template <int RUN> struct TileStore {
    Output* corner;
    i64 stride;
    int rows, columns;
    bool aligned;

    __device__ TileStore(const Problem& p, const Tile& tile)
        : corner(p.c.at(tile.output, tile.row, tile.column)), stride(p.c.stride), rows((GROUPED ? tile.row_end : p.m) - tile.row),
          columns(p.n - tile.column), aligned((reinterpret_cast<u64>(p.c.data) / sizeof(Output) | p.c.stride) % RUN == 0) {}

    // `column` is a multiple of RUN.
    template <class T> __device__ void store(int row, int column, const T* values) const {
        const auto run = round_run<RUN>(values);
        if (row >= rows) return;
        Output* target = corner + row * stride + column;
        if constexpr (RUN > 1)
            if (aligned && column + RUN <= columns) return store_whole(target, run);
#pragma unroll
        for (int i = 0; i < RUN; ++i)
            if (column + i < columns) target[i] = run[i];
    }
};
