#include "stand_in_driver.h"

#include <cstring>

namespace neutronkit::test {

StandInDriver stand_in;

namespace {

NeutronError record(const char* function) {
  stand_in.calls.emplace_back(function);
  const auto failure = stand_in.failures.find(function);
  return failure != stand_in.failures.end() ? failure->second : ENONE;
}

// The two sets of names cannot be mistaken for each other, nor for the software driver's.
char* numbered(std::string& name, const char* prefix, int number) {
  name = prefix + std::to_string(number);
  return name.data();
}

}  // namespace

extern "C" {

size_t neutronGetModelContextSize() {
  record(__func__);
  return kStandInContextBytes;
}

NeutronError neutronModelPrepare(const NeutronModelConfig* model, NeutronModelHandle* handle) {
  stand_in.model = *model;
  stand_in.handle_offered = *handle;
  if (const NeutronError error = record(__func__)) return error;
  if (*handle != nullptr) {
    std::memset(*handle, 0xEE, kStandInContextBytes);
  } else {
    *handle = &stand_in;
  }
  stand_in.handle_given = *handle;
  ++stand_in.prepared_models;
  return ENONE;
}

NeutronError neutronModelUnprepare(NeutronModelHandle handle) {
  stand_in.handle_used = handle;
  --stand_in.prepared_models;
  return record(__func__);
}

NeutronError neutronRunBlocking(NeutronModelHandle handle, const NeutronDataConfig* data) {
  stand_in.handle_used = handle;
  stand_in.data = *data;
  if (const NeutronError error = record(__func__)) return error;
  if (stand_in.on_run) stand_in.on_run(*data);
  return ENONE;
}

NeutronError neutronSetConfig(NeutronConfig* config) {
  stand_in.config = *config;
  return record(__func__);
}

NeutronError neutronResume() {
  return record(__func__);
}

NeutronError neutronSuspend() {
  return record(__func__);
}

char* getNeutronErrorComponent(NeutronError error) {
  static std::string name;
  return numbered(name, "part", error & 7);
}

char* getNeutronErrorCategory(NeutronError error) {
  static std::string name;
  return numbered(name, "kind", (error >> 3) & 31);
}

}  // extern "C"
}  // namespace neutronkit::test
