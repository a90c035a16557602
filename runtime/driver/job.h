// One run of a prepared model: checking its buffers, advancing it, and keeping its time.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/driver/context.h"

namespace neutronkit::driver {

// What the application installs for all models. Null means the default.
struct Hooks {
  std::atomic<decltype(NeutronConfig::copy)> copy;
  std::atomic<decltype(NeutronConfig::wait)> wait;
  std::atomic<uint64_t (*)()> clock_ns;
};
extern Hooks hooks;

// On success the context is busy until `advance_job` has finished the job or failed.
NeutronError start_job(Context& context, const NeutronDataConfig& data);

// Runs the rest of the job, or with `to_the_end` false as little of it as the platform can.
NeutronError advance_job(Context& context, bool to_the_end);

// Charges the time since the latest reading to an instruction that has just finished, in the
// profile and the trace. False once the job is over its time limit.
bool account_for(Context& context, uint32_t instruction);

}  // namespace neutronkit::driver
