// Turns element-wise operators into tables. Whatever depends on the bytes of just one int8 or uint8
// tensor has only 256 possible results, however many operators lead to it, and through whatever
// types: a requantization, x * sigmoid(x), or a stretch of float operators between DEQUANTIZE and
// QUANTIZE. A table that only clamps moves into the operator before it, and one that changes
// nothing costs nothing.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "compiler/graph/graph.h"

namespace neutronkit {

class Tabulator {
 public:
  explicit Tabulator(Graph& graph);

  // For each of the graph's operators, in order. May refuse, and may leave earlier ones unused.
  void add(Operator& node);

 private:
  // As stored, for each byte of `base` read as unsigned.
  using Results = std::array<float, 256>;

  struct Lookup {
    ValueId base;
    Results results;
    bool is_exclusive;  // Nothing else reads the base, nor anything on the way from it.
  };

  std::optional<Lookup> lookup_of(ValueId id) const;
  std::optional<Lookup> evaluate(const Operator& node) const;
  std::optional<Lookup> evaluate_binary(const Operator& node) const;
  void replace(Operator& node, Lookup& lookup);

  Graph& graph_;
  std::vector<int32_t> producers_;
  std::vector<int32_t> uses_;
  std::unordered_map<ValueId, Lookup> lookups_;
};

}  // namespace neutronkit
