// What the kernels that use wgmma share: a ring of STAGES K tiles in shared memory, the producer that fills it through
// TMA, the consumers' way of reading it, and the specialization of the warps into those roles.
//
// A stage has two barriers: TMA counts its bytes on `filled`, and each consumer warp arrives at `emptied`.
// The blocks of a cluster lie CLUSTER_M down and CLUSTER_N across. Those that need the same tile of A or B each
// load a part of it and multicast that to the others, which saves L2 traffic and power.
#pragma once
#include "common/cursor.cuh"
#include "common/schedule.cuh"
#include "ptx/dependent_launch.cuh"
#include "ptx/tma.cuh"
#include "ptx/warpgroup.cuh"

constexpr int CONSUMER_WARPS = WARPS_M * WARPS_N, CONSUMERS = CONSUMER_WARPS / 4;
static_assert(THREADS == 32 * CONSUMER_WARPS + 128 && TILE_K * sizeof(Element) == 128);

// TMA is several times slower to fill a row with zeros than to load one, so nothing past the edge of M or N is
// asked for: `edge` has a box of just the rows that are left. Stale rows only feed accumulators that are never stored.
// Where a group ends is not known in advance, so there `edge` has a box of a few rows, and is used as often as needed.
struct OperandMaps {
    const ptx::TensorMap &whole, &edge;

    __device__ void prefetch() const { ptx::prefetch(whole), ptx::prefetch(edge); }
};

// One K tile of A or B, in rows of 128 bytes, the width of the swizzle. A K-major operand is one box, with a row
// for each of its EXTENT rows of A or columns of B. Any other has a box of TILE_K rows for each 64 of them.
template <int EXTENT, bool K_MAJOR, int SHARERS> struct alignas(1024) OperandTile {
    static constexpr int BOXES = K_MAJOR ? 1 : ceil_div(EXTENT, 64), ROWS = K_MAJOR ? EXTENT : TILE_K;
    static constexpr int ROWS_PER_LOAD = ROWS / SHARERS;
    static_assert(ROWS_PER_LOAD % 8 == 0, "the swizzle repeats every eight rows");
    // What wgmma needs to know: the bytes from box to box, and to the next wgmma's elements along K.
    static constexpr u32 BOX_BYTES = ROWS * 128, STEP_BYTES = K_MAJOR ? 32 : 16 * 128;

    Element boxes[BOXES][ROWS][128 / sizeof(Element)];

    // This block's part in loading the operand for one tile of C, which starts at `start` of M or N.
    class Loader {
        const int start, inside, row;
        const ptx::TensorMap& map;

    public:
        __device__ Loader(const OperandMaps& maps, int start, int size, int part)
            : start(start), inside(min(max(size - start, 0), EXTENT)), row(part * ROWS_PER_LOAD),
              map(K_MAJOR && inside - row < ROWS_PER_LOAD ? maps.edge : maps.whole) {}

        // Of all the sharers' parts. None where a cluster's last tile lies wholly outside C.
        __device__ int bytes() const { return K_MAJOR ? inside * 128 : (inside + 63) / 64 * BOX_BYTES; }

        __device__ void load(OperandTile& target, ptx::Barrier& filled, int matrix, int k, u16 sharers) const {
#pragma unroll
            for (int box = 0; box < BOXES; ++box)
                if ((K_MAJOR ? row : 64 * box) < inside)
                    ptx::load_box<SHARERS>(target.boxes[box][row], filled, map, matrix, (K_MAJOR ? start : k) + row,
                                           K_MAJOR ? k : start + 64 * box, sharers);
        }
    };
};

// This block's part in loading A for a tile of a group. The last box may reach into the next group.
template <class Target> class GroupLoader {
    static constexpr int EDGE_ROWS = 16, ROWS = Target::ROWS_PER_LOAD;
    const OperandMaps& maps;
    const int start, inside, row;

public:
    __device__ GroupLoader(const OperandMaps& maps, int start, int end, int part)
        : maps(maps), start(start), inside((min(max(end - start, 0), TILE_M) + EDGE_ROWS - 1) / EDGE_ROWS * EDGE_ROWS),
          row(part * ROWS) {
        static_assert(A_K_MAJOR && ROWS % EDGE_ROWS == 0);
    }

    __device__ int bytes() const { return inside * 128; }

    __device__ void load(Target& target, ptx::Barrier& filled, int matrix, int k, u16 sharers) const {
        const bool whole = row + ROWS <= inside;
#pragma unroll 1
        for (int down = row; down < min(row + ROWS, inside); down += whole ? ROWS : EDGE_ROWS)
            ptx::load_box<CLUSTER_N>(target.boxes[0][down], filled, whole ? maps.whole : maps.edge, matrix, start + down, k,
                                     sharers);
    }
};

using TileA = OperandTile<TILE_M, A_K_MAJOR, CLUSTER_N>;
using TileB = OperandTile<TILE_N, B_K_MAJOR, CLUSTER_M>;

using LoaderA = Choose<GROUPED, GroupLoader<TileA>, TileA::Loader>::type;

struct Stage {
    TileA a;
    TileB b;

    // The 64 rows of A from `row` on. They take the same room in either layout.
    __device__ const Element* a_from(int row) const { return &a.boxes[0][0][0] + row * TILE_K; }
};

struct Ring {
    // A release also frees FP8's factors by block and the tile queue's slots, which every lane reads. So there every
    // lane arrives: racecheck cannot follow their reads through __syncwarp to one lane's arrival.
    static constexpr bool BY_EVERY_LANE = BY_BLOCK || GROUPED;
    static constexpr int OWN_ARRIVALS = BY_EVERY_LANE ? 32 : CLUSTER == 1, CLUSTER_ARRIVALS = CLUSTER > 1 ? CLUSTER : 0;

    Stage stages[STAGES];
    ptx::Barrier filled[STAGES], emptied[STAGES];

    // Every thread of the block calls this first. The producer and `assistants` more threads arrive at `filled`.
    __device__ void set_up(int assistants) {
        // By one thread: spread over lanes, this would become a loop with a fence at every turn.
        if (warp_index() == 0 && ptx::elect_one()) {
#pragma unroll
            for (int i = 0; i < STAGES; ++i)
                filled[i].init(1 + assistants), emptied[i].init(CONSUMER_WARPS * (OWN_ARRIVALS + CLUSTER_ARRIVALS));
            ptx::publish_barriers();
        }
        __syncthreads();
        if (CLUSTER > 1) ptx::sync_cluster();
    }

    __device__ void wait_until_filled(const Cursor& cursor) { filled[cursor.stage].wait(cursor.parity); }

    // By a whole consumer warp. Every producer of the cluster may write into this stage, so each is told.
    __device__ void release(u32 stage) {
        if (BY_EVERY_LANE || (CLUSTER == 1 && lane_index() == 0)) emptied[stage].arrive();
        if (GROUPED && CLUSTER > 1) __syncwarp();  // another block fills the queue, and one lane tells it for all
        if (CLUSTER > 1 && lane_index() < CLUSTER) emptied[stage].arrive_in_block(lane_index());
    }
};

// One thread runs this. It goes on to the next tile of C while the consumers finish the last.
__device__ inline void produce(const Problem& p, Ring& ring, const OperandMaps& a_maps, const OperandMaps& b_maps) {
    const int down = blockIdx.x % CLUSTER_M, across = blockIdx.x / CLUSTER_M % CLUSTER_N;
    // The blocks in this one's row of the cluster, and in its column, as masks of their ranks.
    const u16 row_blocks = ((1 << CLUSTER) - 1) / ((1 << CLUSTER_M) - 1) << down;
    const u16 column_blocks = ((1 << CLUSTER_M) - 1) << across * CLUSTER_M;

    Schedule schedule(p);
    if (GROUPED && !schedule.has_tile()) return;
    Tile tile = schedule.tile();
    ptx::wait_for_previous_kernel();

    Cursor cursor;
    while (true) {
        const LoaderA a(a_maps, tile.row, tile.row_end, across);
        const TileB::Loader b(b_maps, tile.column, p.n, down);
        const int bytes = a.bytes() + b.bytes();
        u32 k = tile.k_start;
        const auto load_until = [&](u32 end) {
#pragma unroll 1
            for (; k < end; k += TILE_K, cursor.advance()) {
                Stage& stage = ring.stages[cursor.stage];
                ptx::Barrier& filled = ring.filled[cursor.stage];
                ring.emptied[cursor.stage].wait(cursor.parity ^ 1);
                filled.arrive_expecting(bytes);
                a.load(stage.a, filled, tile.input, k, row_blocks);
                b.load(stage.b, filled, tile.group, k, column_blocks);
            }
        };
        // As late as lets the last K tiles hide the wait for the answer.
        if constexpr (GROUPED) load_until(max(tile.k_length - STAGES * TILE_K, 0));
        const u32 claimed = schedule.claim();
        load_until(tile.k_start + tile.k_length);
        schedule.announce(claimed);
        schedule.advance();
        if (!schedule.has_tile()) break;
        tile = schedule.tile();
    }
    // The block must stay until its neighbours have made their last arrival at these barriers.
    for (int i = 0; CLUSTER > 1 && i < STAGES; ++i, cursor.advance())
        ring.emptied[cursor.stage].wait(cursor.parity ^ 1);
}

// Where a warpgroup finds its 64 rows of A, and B, in one stage.
struct Operands {
    u64 a, b;

    // Starts one wgmma, on the given steps of 16 along the K tile.
    __device__ void multiply(float (&accumulators)[TILE_N / 2], int step_a, int step_b, bool add) const {
        ptx::wgmma<Element, TILE_N, A_K_MAJOR, B_K_MAJOR>(accumulators, ptx::advance_operand(a, step_a, TileA::STEP_BYTES),
                                                          ptx::advance_operand(b, step_b, TileB::STEP_BYTES), add);
    }
};

// A consumer warp's side of the ring. A small tile multiplies a K tile in about 130 clocks, so every
// instruction here counts: the operands are described once, and then only moved from stage to stage.
class Reader {
    Ring& ring;
    const Operands first;
    Cursor cursor;
    u32 held = 0;

public:
    __device__ Reader(Ring& ring, int warp)
        : ring(ring), first{ptx::describe_operand(ring.stages[0].a_from(warp / 4 * 64), TileA::BOX_BYTES),
                            ptx::describe_operand(&ring.stages[0].b, TileB::BOX_BYTES)} {}

    // Where the K tile lies that is being waited for or multiplied, until it is committed.
    __device__ u32 stage() const { return cursor.stage; }

    __device__ Operands wait_for_next() {
        const Operands next = {ptx::advance_operand(first.a, cursor.stage, sizeof(Stage)),
                               ptx::advance_operand(first.b, cursor.stage, sizeof(Stage))};
        ring.wait_until_filled(cursor);
        return next;
    }

    // Leaves this K tile in flight, so the tensor cores have work during what follows, and frees the one before.
    template <bool FIRST> __device__ void commit(bool release = true) {
        ptx::wgmma_commit();
        if constexpr (!FIRST) {
            ptx::wgmma_wait<1>();
            if (release) ring.release(held);
        }
        held = cursor.stage;
        cursor.advance();
    }

    template <int COUNT> __device__ void finish(float (&accumulators)[COUNT], bool release = true) {
        ptx::wgmma_wait<0>();
        ptx::pin(accumulators);
        if (release) ring.release(held);
    }

    // Frees a whole tile's K tiles unread.
    __device__ void pass_over(const Tile& tile) {
#pragma unroll 1
        for (int left = ceil_div(tile.k_length, TILE_K); left > 0; --left, cursor.advance()) {
            ring.wait_until_filled(cursor);
            ring.release(cursor.stage);
        }
    }
};

// A group's last tile may have no rows for this warp's warpgroup, which then leaves the tensor cores to the others.
__device__ inline bool has_no_rows(const Tile& tile, int warp) {
    return GROUPED && (CONSUMERS > 1 || CLUSTER_M > 1) && __any_sync(~0u, tile.row + warp / 4 * 64 >= tile.row_end);
}

#if CLUSTER_M * CLUSTER_N > 1
#define IN_CLUSTERS __cluster_dims__(CLUSTER, 1, 1)
#else
#define IN_CLUSTERS
#endif

struct Unassisted {};

// The body of a kernel: the last warpgroup holds the producer, and each warp of the others calls consume(warp).
// The warp after the producer's may `assist` by loading more for each stage. All its lanes then arrive at `filled`.
template <class Consume, class Assist = Unassisted>
__device__ inline void specialize_warps(const Problem& p, Ring& ring, const OperandMaps& a, const OperandMaps& b,
                                        Consume consume, Assist assist = {}) {
    constexpr bool ASSISTED = !is_same<Assist, Unassisted>;
    // Wide tiles need more registers than an even share, so there the producer gives up most of its own.
    constexpr int FOR_PRODUCER = CONSUMERS == 3 ? 32 : 40, FOR_CONSUMER = CONSUMERS == 3 ? 160 : 232;
    constexpr bool TRADE_REGISTERS = TILE_N + (IS_HYBRID || is_same<Element, fp8> ? 48 : 40) > REGISTERS && REGISTERS < FOR_CONSUMER;
    static_assert(!TRADE_REGISTERS || FOR_PRODUCER + CONSUMERS * FOR_CONSUMER <= (CONSUMERS + 1) * REGISTERS);

    const int warp = warp_index();
    if (warp == CONSUMER_WARPS && ptx::elect_one()) a.prefetch(), b.prefetch();
    if (GROUPED && warp == CONSUMER_WARPS) ptx::wait_for_previous_kernel(), group_index().build(p);
    ring.set_up(ASSISTED ? 32 : 0);
    if constexpr (IS_HYBRID) {
        ptx::wait_for_previous_kernel();
        if (__all_sync(~0u, p.hybrid.outlook->hopeless())) return;
    }
    if (warp >= CONSUMER_WARPS) {
        if constexpr (TRADE_REGISTERS) ptx::shrink_registers<FOR_PRODUCER>();
        if (warp == CONSUMER_WARPS && ptx::elect_one()) produce(p, ring, a, b);
        if (GROUPED && warp == CONSUMER_WARPS + 2) ptx::wait_for_previous_kernel(), zero_rows_past_groups(p);
        if constexpr (ASSISTED)
            if (warp == CONSUMER_WARPS + 1) assist();
    } else {
        if constexpr (TRADE_REGISTERS) ptx::grow_registers<FOR_CONSUMER>();
        consume(warp);
    }
}
