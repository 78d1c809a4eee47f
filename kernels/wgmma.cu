// Rung 4: Hopper's tensor cores through TMA and wgmma, in f16 or bf16.
//
// mma.sync needs its operands in registers, and on Hopper cannot be fed at the tensor cores' full rate.
// wgmma reads them from shared memory, in either layout, and runs in the background. So the warps take roles:
//   - one producer thread has the copy engine fill a ring of STAGES slices of K;
//   - each consumer warpgroup multiplies 64 rows of the tile, and hands the sums to wgmma_writer.cuh.
// Blocks stay for tile after tile, so the ring is already full when the next one starts. The blocks of a
// cluster work on the same columns of C: each loads a share of B for all, which saves L2 traffic and power.
#include "common/problem.cuh"
#include "common/wgmma_writer.cuh"

constexpr int CONSUMERS = TILE_M / 64, CONSUMER_WARPS = 4 * CONSUMERS;
static_assert(THREADS == 128 * (CONSUMERS + 1) && TILE_K == 64 && TILE_N / 64 % CLUSTER == 0);

// The widest tiles need more registers than an even share, so there the producer gives up most of its own.
constexpr bool TRADE_REGISTERS = TILE_N > 128;
constexpr int PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;
static_assert(!TRADE_REGISTERS || PRODUCER_REGISTERS + CONSUMERS * CONSUMER_REGISTERS <= (CONSUMERS + 1) * REGISTERS);

// By how many slices one of two warpgroups can get ahead, while the other holds a stage of the ring.
// A narrow tile has too little to store for that to pay.
constexpr int LEAD = CONSUMERS == 2 && TILE_N >= 128 ? STAGES - 1 : 0;

// What one TMA load brings: 64 stored rows of 128 bytes, the width of the swizzle.
struct alignas(1024) Box {
    Element rows[64][64];
};

struct Stage {
    Box a[TILE_M / 64], b[TILE_N / 64];
};

struct Shared {
    Stage stages[STAGES];
    Strip strips[CONSUMER_WARPS];
    ptx::Barrier filled[STAGES], emptied[STAGES];
};

// A place in the ring. The parity tells this lap's phase of a barrier from the last lap's.
struct Cursor {
    u32 stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

template <bool K_MAJOR, int BLOCKS>
__device__ inline void load(Box& box, ptx::Barrier& filled, const ptx::TensorMap& map, int matrix, int mn, int k) {
    ptx::load_box<BLOCKS>(&box, filled, map, matrix, K_MAJOR ? mn : k, K_MAJOR ? k : mn);
}

__device__ inline void produce(const Problem& p, Shared& shared, const ptx::TensorMap& a, const ptx::TensorMap& b) {
    constexpr int SHARE = TILE_N / 64 / CLUSTER;
    const int first_box = blockIdx.x % CLUSTER * SHARE;
    // The engine is slow to fill in zeros, so the boxes of a skinny operand have only the rows that it has.
    const int bytes = sizeof(Stage::a) / 64 * (A_K_MAJOR ? min(p.m, 64) : 64) +
                      sizeof(Stage::b) / 64 * (B_K_MAJOR ? min(p.n, 64) : 64);
    Cursor cursor;
    for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
        const Tile tile = locate_tile(p, index);
#pragma unroll 1
        for (u32 k = tile.k_start; k < tile.k_start + tile.k_length; k += TILE_K, cursor.advance()) {
            Stage& stage = shared.stages[cursor.stage];
            ptx::Barrier& filled = shared.filled[cursor.stage];
            shared.emptied[cursor.stage].wait(cursor.parity ^ 1);
            filled.arrive_expecting(bytes);
#pragma unroll
            for (int i = 0; i < TILE_M / 64; ++i)
                load<A_K_MAJOR, 1>(stage.a[i], filled, a, tile.input, tile.row + 64 * i, k);
#pragma unroll
            for (int i = 0; i < SHARE; ++i) {
                const int box = first_box + i;
                load<B_K_MAJOR, CLUSTER>(stage.b[box], filled, b, tile.input, tile.column + 64 * box, k);
            }
        }
    }
    // The block must stay until its neighbour has made the last arrival at these barriers.
    for (int i = 0; CLUSTER > 1 && i < STAGES; ++i, cursor.advance())
        shared.emptied[cursor.stage].wait(cursor.parity ^ 1);
}

// A consumer warp's side of the ring. A small tile multiplies a slice in about 130 clocks, so every
// instruction here counts: the operands are described once, and then only moved from stage to stage.
struct Reader {
    Shared& shared;
    const u64 a, b;
    Cursor cursor;
    u32 held = 0;

    __device__ Reader(Shared& shared, int warp)
        : shared(shared), a(ptx::describe_operand(&shared.stages[0].a[warp / 4], sizeof(Box))),
          b(ptx::describe_operand(shared.stages[0].b, sizeof(Box))) {}

    // Every producer of the cluster writes into this block's stage, so each is told that it is free.
    __device__ void release() {
        if (lane_index() >= CLUSTER) return;
        if constexpr (CLUSTER == 1) shared.emptied[held].arrive();
        else shared.emptied[held].arrive_in_block(lane_index());
    }

    // Starts on the next slice. It stays in flight, so the tensor cores have work during what follows.
    template <bool FIRST = false> __device__ void multiply(float (&sums)[TILE_N / 2]) {
        // The bytes to sixteen steps of K on: along a row, or sixteen rows down.
        constexpr u32 STEP_A = A_K_MAJOR ? 32 : 2048, STEP_B = B_K_MAJOR ? 32 : 2048;
        const u64 start_a = ptx::advance_operand(a, cursor.stage, sizeof(Stage));
        const u64 start_b = ptx::advance_operand(b, cursor.stage, sizeof(Stage));
        shared.filled[cursor.stage].wait(cursor.parity);
        ptx::wgmma_fence();
#pragma unroll
        for (int step = 0; step < TILE_K / 16; ++step)
            ptx::wgmma<Element, TILE_N, A_K_MAJOR, B_K_MAJOR>(sums, ptx::advance_operand(start_a, step, STEP_A),
                                                              ptx::advance_operand(start_b, step, STEP_B),
                                                              !FIRST || step > 0);
        ptx::wgmma_commit();
        if constexpr (!FIRST) {
            ptx::wgmma_wait<1>();
            release();
        }
        held = cursor.stage;
        cursor.advance();
    }

    __device__ void finish(float (&sums)[TILE_N / 2]) {
        ptx::wgmma_wait<0>();
        ptx::pin(sums);
        release();
    }
};

__device__ inline void consume(const Problem& p, Shared& shared, const ptx::TensorMap& c, int warp) {
    constexpr u32 LAST_TO_FINISH = 128 * (CONSUMERS - 1);  // the thread that stamps the tiles
    Reader reader(shared, warp);
    Writer writer(p, c, shared.strips[warp]);
    float sums[TILE_N / 2];
    for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
        stamp_start(p.stamps, index, LAST_TO_FINISH);
        const Tile tile = locate_tile(p, index);
        int slices_left = u32(tile.k_length - 1) / TILE_K;
        reader.multiply<true>(sums);
#pragma unroll 1
        for (; slices_left > 0 && writer.busy(); --slices_left) {
            reader.multiply(sums);
            writer.step();
        }
#pragma unroll 1
        for (; slices_left > LEAD; --slices_left) reader.multiply(sums);
        // No next tile hides the stores of the last one. So the first warpgroup has the tensor cores to itself
        // for its last slices, and stores its rows while the second catches up.
        const bool staggered = LEAD > 0 && index + gridDim.x >= p.tiles;
        if (staggered && warp >= 4) ptx::wait_for_signal<32 * CONSUMER_WARPS>();
#pragma unroll 1
        for (; LEAD > 0 && slices_left > 0; --slices_left) reader.multiply(sums);
        if (staggered && warp < 4) ptx::signal_warps<32 * CONSUMER_WARPS>();
        reader.finish(sums);
        writer.accept(tile, 16 * warp, sums);
        stamp_end(p.stamps, index, LAST_TO_FINISH);
    }
    writer.finish();
}

extern "C" __global__ void __maxnreg__(REGISTERS)
#if CLUSTER > 1
__cluster_dims__(CLUSTER, 1, 1)
#endif
ENTRY(const __grid_constant__ ptx::TensorMap a, const __grid_constant__ ptx::TensorMap b,
      const __grid_constant__ ptx::TensorMap c, const __grid_constant__ Problem p) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const int warp = warp_index();

    if (warp == CONSUMER_WARPS && ptx::elect_one()) {
        ptx::prefetch(a);
        ptx::prefetch(b);
        if (C_ALIGNED) ptx::prefetch(c);
    }
    // By one thread: spread over lanes, this would become a loop with a fence at every turn.
    if (warp == 0 && ptx::elect_one()) {
#pragma unroll
        for (int i = 0; i < STAGES; ++i) shared.filled[i].init(1), shared.emptied[i].init(CONSUMER_WARPS * CLUSTER);
        ptx::publish_barriers();
    }
    __syncthreads();
    if (CLUSTER > 1) ptx::sync_cluster();

    if (warp >= CONSUMER_WARPS) {
        if constexpr (TRADE_REGISTERS) ptx::shrink_registers<PRODUCER_REGISTERS>();
        if (warp == CONSUMER_WARPS && ptx::elect_one()) produce(p, shared, a, b);
    } else {
        if constexpr (TRADE_REGISTERS) ptx::grow_registers<CONSUMER_REGISTERS>();
        consume(p, shared, c, warp);
    }
}
