// The user's matrices: rounded into a GEMM's operands, and every element of their product against a reference.
#include "support/elements.cuh"
#include "support/exact_sum.cuh"

// Doubles as a GEMM stores them, in rows of `stored_columns`. Columns beyond the matrix's own are padding, and zero.
// So are further rows, unless `repeats` makes the matrix start again.
struct View {
  const double* values;
  long long rows, columns, row_step, column_step, stored_rows, stored_columns, first_row, repeats;

  __device__ long long count() const { return stored_rows * stored_columns; }

  __device__ double operator[](long long i) const {
    const long long row = first_row + i / stored_columns, column = i % stored_columns;
    return column < columns && (repeats || row < rows) ? values[row % rows * row_step + column * column_step] : 0;
  }
};

extern "C" __global__ void gemmscope_round(View view, void* array, int type) {
  FOR_EACH(i, view.count()) write_element(array, i, type, view[i]);
}

// What rounding did to an input. tallies[] counts the values that are not zero, those that overflowed, those that were
// flushed to zero, and for FP8 those that are further off than rounding explains. The scales are laid out by 128 of K.
extern "C" __global__ void gemmscope_losses(View view, const void* array, int type, const float* scales,
                                            long long lines_per_factor, long long line_step, long long k_step,
                                            unsigned long long* tallies) {
  unsigned long long counts[4] = {};
  FOR_EACH(i, min(view.rows, view.stored_rows) * view.stored_columns) {
    const long long row = i / view.stored_columns, column = i % view.stored_columns;
    const double scale = scales ? scales[row / lines_per_factor * line_step + column / 128 * k_step] : 1;
    const double saved = view[i], kept = scale * read_element(array, i, type);
    // FP8 saturates, and from 464 on a value is nearer to the next step than to 448.
    const bool overflowed = !isfinite(kept) || (type == FP8 && !scales && fabs(saved) > 464);
    counts[0] += saved != 0;
    counts[1] += saved != 0 && overflowed;
    counts[2] += saved != 0 && kept == 0;
    // Half a step of FP8 and of bf16 before it, or half of the least subnormal.
    counts[3] += type == FP8 && !overflowed && fabs(kept - saved) > 0.07 * fabs(saved) + 0.001 * scale;
  }
  for (int i = 0; i < 4; ++i)
    if (counts[i]) atomicAdd(tallies + i, counts[i]);
}

// Every element of the product of two row-major matrices.
extern "C" __global__ void gemmscope_whole_reference(const double* a, const double* b, long long m, long long n,
                                                     long long k, ExactSum* exact) {
  FOR_EACH(i, m * n) {
    const double *row = a + i / n * k, *column = b + i % n;
    ExactSum sum;
    for (long long j = 0; j < k; ++j) sum.add_product(row[j], column[j * n]);
    exact[i] = sum;
  }
}

struct Deviation {
  double squared_errors, squared_values, largest, place_of_largest;
};

// tallies[d] counts the elements whose relative error is from 10^-d up. tallies[decades] counts those that overflowed,
// and the next those that are zero for lying below `least`, the least normal value of C's type.
extern "C" __global__ void gemmscope_compare(const void* c, int type, double least, const ExactSum* exact, long long m,
                                             long long n, long long stride, int decades, Deviation* by_thread,
                                             unsigned long long* tallies) {
  __shared__ unsigned tally[32];
  if (threadIdx.x < 32) tally[threadIdx.x] = 0;
  __syncthreads();
  Deviation own = {};
  FOR_EACH(i, m * n) {
    const double value = exact[i].high + exact[i].low, found = read_element(c, i / n * stride + i % n, type);
    const double error = fabs((found - exact[i].high) - exact[i].low);
    int bin = decades;
    if (isfinite(error)) {
      own.squared_errors += error * error;
      own.squared_values += value * value;
      if (error > own.largest) own.largest = error, own.place_of_largest = i;
      bin = error == 0 ? decades - 1 : fmin(fmax(ceil(-log10(error / fabs(value))), 0.0), decades - 1.0);
    }
    atomicAdd(tally + bin, 1);
    if (found == 0 && value != 0 && fabs(value) < least) atomicAdd(tally + decades + 1, 1);
  }
  by_thread[blockIdx.x * blockDim.x + threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x < decades + 2) atomicAdd(tallies + threadIdx.x, (unsigned long long)tally[threadIdx.x]);
}

// How many elements of `halves` 16-bit halves each differ in any bit.
extern "C" __global__ void gemmscope_differences(const unsigned short* one, const unsigned short* other, long long count,
                                                 int halves, unsigned long long* found) {
  unsigned long long own = 0;
  FOR_EACH(i, count) {
    bool differs = false;
    for (int half = 0; half < halves; ++half) differs |= one[i * halves + half] != other[i * halves + half];
    own += differs;
  }
  if (own) atomicAdd(found, own);
}
