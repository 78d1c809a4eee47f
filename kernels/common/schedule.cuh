// Which tiles a block computes, with groups too, and stream-K.
//
// A last wave with few tiles leaves most SMs idle (wave quantization). Stream-K lays the K tiles of the last
// tiles of C end to end, and cuts them into equal shares, one for each block or cluster. A share can begin and end
// inside a tile of C, so the blocks that contribute to that tile have to add up their accumulators.
#pragma once
#include "common/groups.cuh"
#include "ptx/counters.cuh"

static_assert(!GROUPED || !(SPLIT_K || STREAM_K || TRANSPOSED));

// A block takes every blocks()-th index below tiles(): first whole tiles, and with stream-K then a share.
// With groups it may instead claim each tile after its first: see tile_queue.cuh.
class Schedule {
    const Problem& p;
    u32 done = 0;  // K tiles of the share
    u32 turn = 0;  // tiles claimed

    __device__ u32 tiles() const { return GROUPED ? group_index().tiles : p.tiles; }
    __device__ u32 blocks() const { return GROUPED ? group_index().blocks : gridDim.x; }
    __device__ bool claims() const { return GROUPED && p.groups.claims; }
    __device__ bool makes_claims() const { return claims() && blockIdx.x % CLUSTER == 0; }
    __device__ bool in_share() const { return STREAM_K && index >= p.stream.whole_tiles; }
    __device__ u32 share() const { return (index - p.stream.whole_tiles) / CLUSTER; }
    // These three count K tiles from the start of the first share.
    __device__ u32 position() const { return share() * p.stream.per_share.value + done; }
    __device__ u32 share_end() const { return min((share() + 1) * p.stream.per_share.value, p.stream.k_tiles); }
    __device__ u32 tile_start() const { return streamed_tile() * p.stream.per_tile.value; }
    __device__ u32 streamed_tile() const { return p.stream.per_tile.quotient(position()); }
    __device__ u32 k_tiles() const { return min(share_end(), tile_start() + p.stream.per_tile.value) - position(); }
    __device__ bool share_goes_on() const { return in_share() && position() + k_tiles() < share_end(); }

public:
    u32 index = blockIdx.x;

    __device__ Schedule(const Problem& p) : p(p) {}
    __device__ bool has_tile() const { return index < tiles() && (!GROUPED || blockIdx.x < blocks()); }
    __device__ bool starts_index() const { return done == 0; }
    __device__ bool is_last() const { return !share_goes_on() && index + blocks() >= tiles(); }

    // The producer calls these two once in each tile. So there are as many claims as tiles, and the last wraps to zero.
    __device__ u32 claim() const { return makes_claims() ? atomicInc(p.groups.claims, tiles() / CLUSTER - 1) : 0; }
    __device__ void announce(u32 claimed) const {
        if (makes_claims()) group_index().queue.tell(turn, blocks() + claimed * CLUSTER);
    }

    __device__ void advance() {
        if (claims()) index = group_index().queue.hear(turn++);
        else if (share_goes_on()) done += k_tiles();
        else index += blocks(), done = 0;
    }

    __device__ Tile tile() const {
        if constexpr (GROUPED) return group_index().locate(p, index);
        const u32 streamed = p.stream.whole_tiles + streamed_tile() * CLUSTER + index % CLUSTER;
        Tile tile = locate_tile(p, in_share() ? streamed : index);
        if (in_share()) {
            tile.k_start = (position() - tile_start()) * TILE_K;
            tile.k_length = min(k_tiles() * TILE_K, u32(p.k - tile.k_start));
        }
        return tile;
    }

    // True if this warp now holds its accumulators for the whole of K, and so has to store them.
    //
    // Each contributor leaves its accumulators in global memory and counts itself in, and the last to arrive adds
    // them up. Nobody waits, so the blocks need not be resident together, as beside another stream they may not be.
    // The additions keep one order, so every run gives the same bits. RUN accumulators move in one access.
    template <int RUN, int COUNT> __device__ bool reduce(Sum (&accumulators)[COUNT]) const {
        if (!in_share() || k_tiles() == p.stream.per_tile.value) return true;
        constexpr int WARPS = WARPS_M * WARPS_N;
        const u32 first = p.stream.per_share.quotient(tile_start());
        const u32 last = p.stream.per_share.quotient(tile_start() + p.stream.per_tile.value - 1);
        const u32 warp = index % CLUSTER * WARPS + warp_index();
        u32* arrivals = p.stream.arrivals + streamed_tile() * (CLUSTER * WARPS) + warp;
        using Run = Pack<Sum, RUN>;
        // A share has two slots: for the tile that it starts in, and for the one that it starts.
        const auto slot = [&](u32 contributor) {
            Sum* start = p.stream.partials + u64((2 * contributor + (contributor == first)) * (CLUSTER * WARPS) + warp) * (32 * COUNT);
            return reinterpret_cast<Run*>(start) + lane_index();
        };
        const auto others_are_in = [&](u32 (*look)(u32*)) {
            __syncwarp();
            const u32 seen = __shfl_sync(~0u, lane_index() == 0 ? look(arrivals) : 0, 0);
            __syncwarp();
            return seen == last - first;
        };

        // The first contributor comes to the tile at the end of its share, so it often has nothing to hand over.
        if (share() != first || !others_are_in(ptx::read_arrivals)) {
            Run* own = slot(share());
#pragma unroll
            for (int i = 0; i < COUNT; i += RUN) store_in_l2(own + i / RUN * 32, accumulators + i);
            if (!others_are_in(ptx::count_arrival)) return false;
        }
        if (lane_index() == 0) *arrivals = 0;  // for the next launch

        // The first addition commutes, so either of the first two contributors can start from its registers.
        const bool from_registers = share() <= first + 1;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) accumulators[i] = from_registers ? accumulators[i] : 0;
#pragma unroll 1
        for (u32 contributor = first; contributor <= last; ++contributor) {
            if (from_registers && contributor == share()) continue;
            const Run* theirs = slot(contributor);
#pragma unroll
            for (int i = 0; i < COUNT; i += RUN) add_from_l2(accumulators + i, theirs + i / RUN * 32);
        }
        return true;
    }

private:
    template <int RUN> using Bits = typename Choose<RUN == 1, Sum, uint4>::type;

    template <int RUN> static __device__ void store_in_l2(Pack<Sum, RUN>* target, const Sum* values) {
        Bits<RUN> bits;
        memcpy(&bits, values, sizeof *target);
        __stcg(reinterpret_cast<Bits<RUN>*>(target), bits);
    }

    template <int RUN> static __device__ void add_from_l2(Sum* accumulators, const Pack<Sum, RUN>* source) {
        const Bits<RUN> bits = __ldcg(reinterpret_cast<const Bits<RUN>*>(source));
        Pack<Sum, RUN> run;
        memcpy(&run, &bits, sizeof run);
#pragma unroll
        for (int i = 0; i < RUN; ++i) accumulators[i] += run[i];
    }
};
