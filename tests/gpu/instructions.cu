// A kernel for each family of tensor instructions. They are only disassembled, never run.
#define ONE(name, ...)                                                                 \
    extern "C" __global__ void name(unsigned* x, float* f, double* d) {                \
        unsigned a = x[0];                                                             \
        float s = f[0], t = f[1], u = f[2], v = f[3];                                  \
        asm volatile(__VA_ARGS__ : "+f"(s), "+f"(t), "+f"(u), "+f"(v), "+r"(a), "+r"(x[1]), "+d"(d[0]), "+d"(d[1])); \
        f[0] = s, f[1] = t, f[2] = u, f[3] = v, x[0] = a;                              \
    }
#define SUMS "{%0,%1,%2,%3}"

ONE(half_fma, "fma.rn.f16x2 %4, %4, %5, %4;")
ONE(f16, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 " SUMS ", {%4,%5}, {%4}, " SUMS ";")
ONE(i8, "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%4,%5}, {%4}, {%5}, {%4,%5};")

#if __CUDA_ARCH__ >= 800
ONE(f64, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%6,%7}, {%6}, {%7}, {%6,%7};")
ONE(tf32, "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 " SUMS ", {%4,%5}, {%4}, " SUMS ";")
ONE(sparse, "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 " SUMS
            ", {%4,%5}, {%4,%5}, " SUMS ", %4, 0;")
#endif

#if __CUDA_ARCH__ >= 890
ONE(fp8, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32 " SUMS ", {%4,%5,%4,%5}, {%4,%5}, " SUMS ";")
#endif

#if __CUDA_ARCH__ == 900
ONE(warpgroup, "{.reg .b64 desc; mov.b64 desc, {%4,%5}; wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 " SUMS ", desc, desc, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}")
#endif

#if __CUDA_ARCH__ == 1000
#define TCGEN05(kind, scales) \
    "{.reg .b64 desc; .reg .pred p; mov.b64 desc, {%4,%5}; setp.ne.b32 p, %4, 0;" \
    "tcgen05.mma.cta_group::1.kind::" kind " [%4], desc, desc, %5, " scales "p;}"
ONE(tcgen05_f16, TCGEN05("f16", ""))
ONE(tcgen05_i8, TCGEN05("i8", ""))
ONE(tcgen05_fp8, TCGEN05("f8f6f4", ""))
ONE(tcgen05_scaled_fp8, TCGEN05("mxf8f6f4.block_scale", "[%4], [%5], "))
ONE(tcgen05_fp4, TCGEN05("mxf4.block_scale", "[%4], [%5], "))
#endif

#if __CUDA_ARCH__ == 1200
ONE(fp4, "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 " SUMS
         ", {%4,%5,%4,%5}, {%4,%5}, " SUMS ", %4, {0,0}, %5, {0,0};")
#endif
