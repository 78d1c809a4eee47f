// A sum that keeps its own rounding error, so that the reference is far more exact than an FP64 GEMM.
#pragma once

struct ExactSum {
  double high = 0, low = 0;

  __device__ void add(double value, double value_low) {
    const double sum = __dadd_rn(high, value), taken = __dsub_rn(sum, high);
    low += (high - (sum - taken)) + (value - taken) + value_low;
    high = sum;
  }

  __device__ void add_product(double x, double y) {
    const double product = __dmul_rn(x, y);
    add(product, fma(x, y, -product));
  }
};
