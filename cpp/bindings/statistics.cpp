// Scores for nodes and edges. Each takes float32 or float64, and answers in the same type.
#include "core/statistics.hpp"

#include "bindings/tensor.hpp"

namespace gbd::bindings {
namespace {

// Calls body(call, T{}) with the type of the tensor's values.
template <class Body>
py::object with_float_type(py::handle tensor, const Body& body) {
  Call call(tensor);
  return Call::holds<double>(tensor) ? body(call, double{}) : body(call, float{});
}

// `rows` is (dense matrix,) or (values, offsets, columns, width).
template <class T>
FeatureRows<T> rows_of(const Call& call, const py::tuple& rows) {
  if (rows.size() == 1) {
    const auto dense = call.matrix<const T>(rows[0], "x");
    return {dense.data, nullptr, nullptr, dense.rows, dense.cols};
  }
  const auto values = call.span<const T>(rows[0], "values");
  const auto offsets = call.span<const int64_t>(rows[1], "offsets");
  const auto columns = call.span<const int64_t>(rows[2], "columns");
  require(offsets.size > 0 && columns.size == values.size, "offsets, columns and values do not fit together");
  return {values.data, offsets.data, columns.data, offsets.size - 1, rows[3].cast<int64_t>()};
}

py::object call_row_std(const py::tuple& tensors) {
  return with_float_type(tensors[0], [&]<class T>(Call& call, T) {
    const auto rows = rows_of<T>(call, tensors);
    require(rows.width > 0, "x must have a column");
    auto result = call.empty<T>(rows.count);
    call.run([&] { row_std(call, rows, result.data()); });
    return result.release();
  });
}

py::object call_edge_metric(const py::tuple& tensors, py::handle edge_index, bool cosine) {
  return with_float_type(tensors[0], [&]<class T>(Call& call, T) {
    const auto rows = rows_of<T>(call, tensors);
    const auto edges = call.matrix<const int64_t>(edge_index, "edge_index");
    require(edges.rows == 2, "edge_index must be [2, edges]");
    auto result = call.empty<T>(edges.cols);
    const EdgeMetric metric = cosine ? EdgeMetric::kCosine : EdgeMetric::kDistance;
    const bool valid = call.run([&] { return edge_metric(call, rows, edges, metric, result.data()); });
    return valid ? result.release() : py::none();
  });
}

py::object call_entropy(py::handle tensor) {
  return with_float_type(tensor, [&]<class T>(Call& call, T) {
    const auto logits = call.matrix<const T>(tensor, "logits");
    require(logits.cols > 0, "logits must have a column");
    auto result = call.empty<T>(logits.rows);
    call.run([&] { entropy(call, logits, result.data()); });
    return result.release();
  });
}

py::object call_select_score(py::handle tensor, int64_t rank) {
  return with_float_type(tensor, [&]<class T>(Call& call, T) {
    const auto scores = call.span<const T>(tensor, "scores");
    require(is_row(rank, scores.size), "rank must be that of a score");
    auto result = call.scalar<T>();
    call.run([&] { select_score(call, scores, rank, result.data()); });
    return result.release();
  });
}

}  // namespace

void bind_statistics(py::module_& module) {
  module.def("row_std", call_row_std);
  module.def("edge_metric", call_edge_metric);
  module.def("entropy", call_entropy);
  module.def("select_score", call_select_score);
}

}  // namespace gbd::bindings
