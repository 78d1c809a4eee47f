// Where the tiles of a grouped GEMM lie. The rows of A and C are groups of any size, each with its own B.
//
// Only the GPU knows the sizes, so the host can capture the launch and need not wait for a router. Each group starts
// a new row of tiles. One warp counts those rows as the kernel starts, and after that any thread can place any tile.
#pragma once
#include "common/problem.cuh"
#include "common/tile_queue.cuh"

// Offsets that fall, or leave the matrix, give wrong groups but never an access outside it.
struct Group {
    static constexpr u32 TILE_ROWS = TILE_M * CLUSTER_M;
    int start, end;

    __device__ Group(const Problem& p, u32 number)
        : start(number ? boundary(p, number - 1) : 0), end(max(start, boundary(p, number))) {}

    __device__ u32 rows_of_tiles() const { return (u32(end - start) + TILE_ROWS - 1) / TILE_ROWS; }

private:
    // Groups past the last are empty.
    static __device__ int boundary(const Problem& p, u32 number) {
        return min(max(p.groups.ends[min(number, p.groups.count - 1)], 0), p.m);
    }
};

// The groups in 32 equal runs, a lane's each. An entry for every group would cost the widest tile a stage of its ring.
class GroupIndex {
    u32 rows_of_tiles_before[32];

    static __device__ u32 run_length(const Problem& p) { return (p.groups.count + 31) / 32; }

public:
    u32 tiles;
    // With fixed turns, the fewest that need no more waves. A last wave of a few blocks could not keep DRAM busy.
    u32 blocks;
    TileQueue queue;

    // By one whole warp.
    __device__ void build(const Problem& p) {
        u32 own = 0;
#pragma unroll 8
        for (u32 i = 0; i < run_length(p); ++i) own += Group(p, lane_index() * run_length(p) + i).rows_of_tiles();
        u32 through = own;
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) {
            const u32 earlier = __shfl_up_sync(~0u, through, distance);
            if (lane_index() >= distance) through += earlier;
        }
        rows_of_tiles_before[lane_index()] = through - own;
        if (lane_index() == 31) {
            const u32 clusters = min(u64(through) * p.groups.columns.value, u64(0x7fffffff / CLUSTER));
            const u32 waves = ceil_div(max(clusters, 1), gridDim.x / CLUSTER);
            tiles = clusters * CLUSTER;
            blocks = p.groups.claims ? min(tiles, gridDim.x) : (clusters + waves - 1) / waves * CLUSTER;
            queue.set_up();
        }
    }

    // Group by group, and within one as `locate_tile` goes. So the tiles that share a part of B run at the same
    // time, and DRAM gives it once.
    __device__ Tile locate(const Problem& p, u32 index) const {
        const u32 cluster = index / CLUSTER, rank = index % CLUSTER, columns = p.groups.columns.value;
        const u32 row_of_tiles = p.groups.columns.quotient(cluster);
        u32 run = 0;
#pragma unroll
        for (u32 step = 16; step; step /= 2) run += rows_of_tiles_before[run + step] <= row_of_tiles ? step : 0;
        u32 number = run * run_length(p), before = rows_of_tiles_before[run];
        Group group(p, number);
#pragma unroll 1
        while (before + group.rows_of_tiles() <= row_of_tiles && number + 1 < p.groups.count) {
            before += group.rows_of_tiles();
            group = Group(p, ++number);
        }

        // The last band takes up to half a band more, since a low one would read all of B for little arithmetic.
        const u32 last_band = max((group.rows_of_tiles() + BAND / 2) / BAND, 1) - 1;
        const u32 band = min((row_of_tiles - before) / BAND, last_band), in_band = cluster - (before + band * BAND) * columns;
        const u32 height = band == last_band ? group.rows_of_tiles() - band * BAND : BAND, step = in_band / height;
        Tile tile = {};
        tile.row = group.start + ((band * BAND + in_band - step * height) * CLUSTER_M + rank % CLUSTER_M) * TILE_M;
        tile.column = ((band % 2 ? columns - 1 - step : step) * CLUSTER_N + rank / CLUSTER_M) * TILE_N;
        tile.k_length = p.k;
        tile.group = number, tile.row_end = group.end;
        return tile;
    }
};

// By one warp of each block. These rows belong to no group, and would otherwise hold whatever the memory held.
__device__ inline void zero_rows_past_groups(const Problem& p) {
#pragma unroll 1
    for (u32 row = Group(p, p.groups.count).start + blockIdx.x; row < p.m; row += gridDim.x)
        for (u32 column = lane_index(); column < p.n; column += 32) *p.c.at(0, row, column) = {};
}

// It ends the block's shared memory, in the ring's padding. As static shared memory it would take a whole KiB.
constexpr int GROUP_INDEX_START = SHARED_BYTES - (GROUPED ? sizeof(GroupIndex) : 0);

__device__ inline GroupIndex& group_index() {
    extern __shared__ __align__(1024) char memory[];
    return *reinterpret_cast<GroupIndex*>(memory + GROUP_INDEX_START);
}
