// A sparse matrix crosses as the tuple (offsets, indices, weights, columns, ...).
#pragma once

#include "bindings/tensor.hpp"
#include "core/layers.hpp"

namespace gbd::bindings {

inline SparseMatrix sparse_matrix(const Call& call, const py::tuple& a) {
  const SparseMatrix matrix{call.csr(a[0], a[1]), call.span<const float>(a[2], "weights").data};
  require(call.span<const float>(a[2], "weights").size == matrix.entries,
          "weights must have one value an entry");
  return matrix;
}

inline int64_t column_count(const py::tuple& a) { return a[3].cast<int64_t>(); }

}  // namespace gbd::bindings
