// Does a DGEMM on the tensor cores run beside an SGEMM on the CUDA cores? And which cores does a Cholesky use?
//
//   nvcc -O2 examples/native.cu -lcublas -lcusolver -o native && gemmscope trace ./native [SIZE]

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                           \
    if (int status = (call)) {                                                \
        fprintf(stderr, "%s failed with status %d\n", #call, status);         \
        exit(1);                                                              \
    }

// Symmetric, and positive definite by its diagonal.
template <class T>
__global__ void fill(T *matrix, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y;
    if (row < n) matrix[(size_t)column * n + row] = row == column ? 2 * n : __cosf(row % 251 * (column % 251));
}

template <class T>
T *allocate(size_t count) {
    T *memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

int main(int count, char **arguments) {
    const int n = count > 1 ? atoi(arguments[1]) : 4096, repeats = 8;
    const size_t elements = (size_t)n * n;
    const dim3 grid((n + 255) / 256, n);
    double *doubles = allocate<double>(elements), *double_product = allocate<double>(elements);
    float *singles = allocate<float>(elements), *single_product = allocate<float>(elements);
    fill<<<grid, 256>>>(doubles, n);
    fill<<<grid, 256>>>(singles, n);

    cudaStream_t streams[2];
    cublasHandle_t blas[2];
    for (int index = 0; index < 2; index++) {
        CHECK(cudaStreamCreate(&streams[index]));
        CHECK(cublasCreate(&blas[index]));
        CHECK(cublasSetStream(blas[index], streams[index]));
    }
    cusolverDnHandle_t solver;
    int workspace_size, *failed_minor = allocate<int>(1);
    CHECK(cusolverDnCreate(&solver));
    CHECK(cusolverDnSetStream(solver, streams[0]));
    CHECK(cusolverDnDpotrf_bufferSize(solver, CUBLAS_FILL_MODE_LOWER, n, double_product, n, &workspace_size));
    double *workspace = allocate<double>(workspace_size);

    const double double_one = 1, double_zero = 0;
    const float single_one = 1, single_zero = 0;
    for (int repeat = 0; repeat < repeats; repeat++) {
        CHECK(cublasDgemm(blas[0], CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &double_one, doubles, n, doubles, n,
                          &double_zero, double_product, n));
        CHECK(cublasSgemm(blas[1], CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &single_one, singles, n, singles, n,
                          &single_zero, single_product, n));
        CHECK(cudaDeviceSynchronize());
        CHECK(cusolverDnDpotrf(solver, CUBLAS_FILL_MODE_LOWER, n, double_product, n, workspace, workspace_size,
                               failed_minor));
        CHECK(cudaDeviceSynchronize());
    }

    int minor;
    CHECK(cudaMemcpy(&minor, failed_minor, sizeof minor, cudaMemcpyDeviceToHost));
    printf("%d times a DGEMM beside an SGEMM, then a Cholesky, all %d×%d: %s\n", repeats, n, n,
           minor ? "the matrix was not positive definite" : "done");
    return minor != 0;
}
