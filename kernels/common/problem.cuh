// What every GEMM kernel is given, and how the work is cut into tiles.
//
// C[m,n] = A[m,k] B[k,n] for each matrix of a batch, all row-major. An operand is "K-major" when k runs
// along its stored rows, as it does for both in layout NT. For the tensor-core kernels, rows of A and B
// start on 16 bytes: repack.cu sees to that. C may have any stride.
//
// gemmscope/library/variants.py defines the macros: ENTRY, ELEMENT, TILE_M, TILE_N, TILE_K, BAND, THREADS,
// REGISTERS, SHARED_BYTES, STAGES, WARPS_M, WARPS_N, CLUSTER_M, CLUSTER_N, A_K_MAJOR, B_K_MAJOR, OUTPUT, SCALING,
// INPUTS_ALIGNED, C_ALIGNED, TRANSPOSED, SPLIT_K, STREAM_K, GROUPED, COMPENSATED, SHORT_RUNS, FALLBACK and STAMPS.
#pragma once
#include "common/doubts.cuh"
#include "common/timestamps.cuh"
#include "common/types.cuh"

using Element = ELEMENT;
using Sum = Choose<is_same<Element, f64>, f64, f32>::type;
// With split-K each part of K writes a matrix of unrounded accumulators, and sum_splits.cu adds them up.
using Output = Choose<SPLIT_K, Sum, OUTPUT>::type;

// hybrid multiplies FP16 parts into an f32 C.
constexpr bool IS_HYBRID = is_same<Element, f16> && is_same<OUTPUT, f32>;
enum class Scaling { none, tensor, row, block };
constexpr bool BY_BLOCK = Scaling::SCALING == Scaling::block;
constexpr int VECTOR = 16 / sizeof(Element), CLUSTER = CLUSTER_M * CLUSTER_N;

template <class T> struct Matrix {
    T* data;
    i64 stride, batch_stride;  // in elements

    __device__ T* at(int matrix, int row, int column) const {
        return data + matrix * batch_stride + row * stride + column;
    }
};

// The GPU has no integer divider, and a small GEMM feels the wait for its first tile's place.
// So the host works out a multiplication and a shift that divide any number below 2^31.
struct Divisor {
    u32 value, multiplier, shift;

    __device__ u32 quotient(u32 x) const { return u64(x) * multiplier >> shift; }
};

// The tiles of one C, in bands of BAND rows of them. A cluster's tiles count as one. The last band may be lower.
struct Bands {
    u32 columns, last;
    Divisor per_matrix, per_band, last_height;
};

// See schedule.cuh.
struct StreamK {
    Sum* partials;
    u32* arrivals;                // a counter for each warp of each tile, zero between launches
    u32 whole_tiles, k_tiles;     // the tiles ahead of the shares, and the K tiles of all shares
    Divisor per_tile, per_share;  // K tiles
};

// See groups.cuh.
struct Groups {
    const int* ends;  // the row after each group's last
    u32* claims;      // counts the tiles that blocks have claimed, and is zero between launches; null for fixed turns
    u32 count;
    Divisor columns;  // of tiles; a cluster's count as one
};

// Mirrored, with its parts, by gemmscope/library/arguments.py.
struct Problem {
    Matrix<const Element> a, b;
    Matrix<Output> c;
    Timestamp* stamps;
    int m, n, k;
    int splits, split_length;  // split_length is a multiple of TILE_K
    u32 tiles;                 // over the whole batch and every split; a share of stream-K counts as one
    Bands bands;
    StreamK stream;
    Hybrid hybrid;
    Groups groups;
};

struct Tile {
    int row, column;        // of its corner in C
    int input, output;      // which matrix of A and B, and which of C
    int k_start, k_length;
    int group, row_end;     // which matrix of B, and where its rows of A and C end: without groups, `input` and M
};

// Tiles that run at the same time should form a square patch of C, because a patch reads the fewest
// rows of A and columns of B, and those then stay in L2. So the tiles go column by column through
// bands of rows, and back along the next band, where the last columns of B are still cached.
__device__ inline Tile locate_tile(const Problem& p, u32 index) {
    const Bands& bands = p.bands;
    const u32 cluster = index / CLUSTER, rank = index % CLUSTER;
    const u32 output = bands.per_matrix.quotient(cluster), in_matrix = cluster - output * bands.per_matrix.value;
    const u32 band = bands.per_band.quotient(in_matrix), in_band = in_matrix - band * bands.per_band.value;
    const u32 height = band == bands.last ? bands.last_height.value : BAND;
    const u32 step = band == bands.last ? bands.last_height.quotient(in_band) : in_band / BAND;

    Tile tile;
    tile.row = ((band * BAND + in_band - step * height) * CLUSTER_M + rank % CLUSTER_M) * TILE_M;
    tile.column = ((band % 2 ? bands.columns - 1 - step : step) * CLUSTER_N + rank / CLUSTER_M) * TILE_N;
    tile.output = output;
    tile.input = SPLIT_K ? output / p.splits : output;
    tile.k_start = SPLIT_K ? output % p.splits * p.split_length : 0;
    tile.k_length = SPLIT_K ? min(p.split_length, p.k - tile.k_start) : p.k;
    tile.group = tile.input, tile.row_end = p.m;
    return tile;
}
