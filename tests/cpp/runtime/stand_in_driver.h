// A stand-in for NXP's driver that computes nothing, records its calls and fails on request.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "NeutronDriver.h"

namespace neutronkit::test {

constexpr size_t kStandInContextBytes = 200;

struct StandInDriver {
  std::map<std::string, NeutronError> failures;  // By function name.
  std::function<void(const NeutronDataConfig&)> on_run;

  std::vector<std::string> calls;
  int prepared_models = 0;
  NeutronModelConfig model{};
  NeutronModelHandle handle_offered = nullptr;  // To neutronModelPrepare.
  NeutronModelHandle handle_given = nullptr;    // By it.
  NeutronModelHandle handle_used = nullptr;     // In the latest run or release.
  NeutronDataConfig data{};
  NeutronConfig config{};
};

extern StandInDriver stand_in;

}  // namespace neutronkit::test
