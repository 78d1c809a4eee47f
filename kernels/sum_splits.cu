// The second half of split-K. A small C has too few tiles for all the SMs, so each tile was computed in
// several slices of K at once. This adds them up in a fixed order, so every run gives the same bits.
#include "ptx/convert.cuh"
#include "ptx/dependent_launch.cuh"

using Element = ELEMENT;
using Sum = Choose<is_same<Element, f64>, f64, f32>::type;

// partial[batch][splits][m][n] to C[batch][m][stride]. Mirrored by gemmscope/library/arguments.py.
struct Summing {
    const Sum* partial;
    Element* c;
    i64 stride;
    u32 m, n, batch, splits;
};

// The partial sums are small enough for 32-bit indices.
extern "C" __global__ void __launch_bounds__(256) sum_splits(const Summing job) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x, area = job.m * job.n;
    ptx::wait_for_previous_kernel();
    if (index >= job.batch * area) return;
    const Sum* partial = job.partial + index / area * job.splits * area + index % area;
    // Hundreds of additions in a row would lose more than the products did.
    Choose<is_same<Element, Sum>, f64, Sum>::type sum = 0;
#pragma unroll 8
    for (u32 split = 0; split < job.splits; ++split) sum += partial[split * area];
    job.c[index / job.n * job.stride + index % job.n] = ptx::round_to<Element>(Sum(sum));
}
