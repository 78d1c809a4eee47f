// Stands in for cuBLAS and cuBLASLt in one.
#include <stdatomic.h>
#include <stdio.h>

#include "stand_in.h"

typedef void log_callback(int level, const char *function, const char *message);
static _Atomic(log_callback *) callback;
static atomic_int mask;

int cublasLtLoggerSetCallback(log_callback *function) { return callback = function, 0; }
int cublasLtLoggerSetMask(int value) { return mask = value, 0; }
int cublasLtLoggerSetFile(FILE *file) { return 0; }
int cublasLtGetProperty(int part, int *value) { return *value = (int[]){12, 8, 4}[part], 0; }

static void multiply(int n) {
    char matrix[80], message[512];
    snprintf(matrix, sizeof matrix, "[type=R_64F rows=%d cols=%d ld=%d]", n, n, n);
    snprintf(message, sizeof message,
             "A=0X7F0000 Adesc=%s B=0X7F0000 Bdesc=%s D=0X7F0000 Ddesc=%s beta=0 computeDesc=[computeType=COMPUTE_64F]",
             matrix, matrix, matrix);
    log_callback *logger = callback;
    if (logger && mask & 2) logger(2, "cublasLtDDDMatmul", message);
    launch("sm90_xmma_gemm_f64f64", 6300);
}

void cublasDgemm_v2(int n) { multiply(n); }

void cublasDtrsm_v2(int n) {
    int blocks[16] = {n / 2};
    launch("trsm_left_kernel", 2000);
    multiply(blocks[0]);
}
