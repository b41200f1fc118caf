#include "core/padding.hpp"
#include "bindings/sparse.hpp"

namespace gbd::bindings {
namespace {

class MatrixOutput {
 public:
  MatrixOutput(const Call& call, int64_t rows, int64_t columns, int64_t entries)
      : offsets_(call.empty<int64_t>(rows + 1)),
        indices_(call.empty<int32_t>(entries)),
        weights_(call.empty<float>(entries)),
        columns_(columns) {}

  NewMatrix target() const { return {offsets_.span(), indices_.span(), weights_.data()}; }
  py::tuple release() {
    return py::make_tuple(offsets_.release(), indices_.release(), weights_.release(), columns_);
  }

 private:
  Output<int64_t> offsets_;
  Output<int32_t> indices_;
  Output<float> weights_;
  int64_t columns_;
};

py::tuple call_cut_padded(const py::tuple& a, const py::tuple& reversed, int32_t parts, py::handle layout,
                          int64_t nodes, int64_t entries) {
  Call call(layout);
  const SparseMatrix matrix = sparse_matrix(call, a);
  const Csr transposed = call.csr(reversed[0], reversed[1]);
  const auto places = call.span<const int32_t>(reversed[2], "places");
  const auto table = call.matrix<const int64_t>(layout, "layout");
  require(parts > 0 && transposed.rows == matrix.rows * parts && transposed.entries == matrix.entries &&
              places.size == matrix.entries,
          "reversed must be the transpose of a, which has `parts` columns for each row");
  require(table.rows == 3 && table.cols > 0, "layout must be [3, graphs + 1]");
  require(0 <= nodes && nodes <= INT32_MAX / parts && 0 <= entries && entries <= INT32_MAX,
          "a batch must have fewer than 2^31 columns and entries");
  const int64_t graphs = table.cols - 1;
  MatrixOutput layer(call, nodes, nodes * parts, entries),
      layer_transposed(call, nodes * parts, nodes, entries);
  MatrixOutput pooling(call, graphs, nodes, nodes), pooling_transposed(call, nodes, graphs, nodes);
  auto layer_places = call.empty<int32_t>(entries), sources = call.empty<int32_t>(nodes);
  const PaddedCut cut{.matrix = matrix,
                      .transposed = transposed,
                      .places = places.data,
                      .parts = parts,
                      .graphs = graphs,
                      .first_nodes = table.row(0),
                      .nodes_before = table.row(1),
                      .entries_before = table.row(2),
                      .layer = layer.target(),
                      .layer_transposed = layer_transposed.target(),
                      .pooling = pooling.target(),
                      .pooling_transposed = pooling_transposed.target(),
                      .layer_places = layer_places.data(),
                      .nodes = sources.data()};
  call.run([&] { cut_padded(call, cut); });
  return py::make_tuple(layer.release(), layer_transposed.release(), layer_places.release(),
                        pooling.release(), pooling_transposed.release(), sources.release());
}

}  // namespace

void bind_padding(py::module_& module) { module.def("cut_padded", call_cut_padded); }

}  // namespace gbd::bindings
