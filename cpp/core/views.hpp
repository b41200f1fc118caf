// Borrowed arrays, and what a kernel may ask of its caller. Used on the host and on the device.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define GBD_SHARED __host__ __device__ inline
#else
#define GBD_SHARED inline
#endif

namespace gbd {

using std::int32_t;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;

// An optional argument that was left out has no data.
template <class T>
struct Span {
  T* data = nullptr;
  int64_t size = 0;

  GBD_SHARED T& operator[](int64_t i) const { return data[i]; }
};

// Row-major and contiguous.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;

  GBD_SHARED T* row(int64_t i) const { return data + i * cols; }
};

// The pattern of a sparse matrix: row r holds indices[offsets[r]] up to indices[offsets[r + 1]].
struct Csr {
  const int64_t* offsets = nullptr;
  const int32_t* indices = nullptr;
  int64_t rows = 0;
  int64_t entries = 0;
};

// The stream and the memory of one call from Python.
class Context {
 public:
  // The CUDA stream that torch is using; null on the host.
  virtual void* stream() const = 0;

  // Uninitialised memory on the call's device, from torch's allocator, that lasts as long as the call.
  // Only the calling thread may ask for it.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(scratch_bytes(count * static_cast<int64_t>(sizeof(T))));
  }

 protected:
  ~Context() = default;
  virtual void* scratch_bytes(int64_t bytes) = 0;
};

GBD_SHARED int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace gbd
