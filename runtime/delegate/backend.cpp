// The ExecuTorch backend "NeutronBackend": binds a payload to whichever Neutron driver is linked,
// and hands each call's tensors to it. A handle does not change after `init`.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/platform.h>

#include <cstring>
#include <new>

#include "NeutronDelegate.h"
#include "NeutronDriver.h"
#include "runtime/delegate/arguments.h"
#include "runtime/delegate/driver_errors.h"
#include "runtime/delegate/profile.h"
#include "runtime/format/payload.h"

namespace neutronkit::delegate {
namespace {

namespace et = executorch::runtime;

// The build switches have the names that ExecuTorch's own Neutron delegate gave them.
#if defined(NO_HEAP_USAGE) && NO_HEAP_USAGE
constexpr bool kOwnsDriverContext = true;
#else
constexpr bool kOwnsDriverContext = false;
#endif
#ifdef EXTERNAL_MEM
constexpr bool kStagesWeights = true;
#else
constexpr bool kStagesWeights = false;
#endif
#ifdef NEUTRON_NPU_POWER_GATING
constexpr bool kGatesPower = true;
#else
constexpr bool kGatesPower = false;
#endif
#ifdef ET_EVENT_TRACER_ENABLED
constexpr bool kLogsProfile = true;
#else
constexpr bool kLogsProfile = false;
#endif

constexpr int kDefaultTimeoutSeconds = 60;

// Followed in memory by one Expectation for each port.
struct Partition {
  Payload payload;
  NeutronModelConfig config;  // Kept, in case a driver holds on to it.
  NeutronModelHandle model;

  Expectation* ports() { return reinterpret_cast<Expectation*>(this + 1); }
};

// ---- Loading ----

Error read_payload(const et::FreeableBuffer* processed, Payload& payload) {
  Bytes bytes;
  if (processed != nullptr) {
    const auto data = processed->data_safe();
    if (data.ok()) bytes = {static_cast<const uint8_t*>(*data), processed->size()};
  }
  const Result<Payload> parsed = parse_payload(bytes);
  NK_REQUIRE(parsed.status().fault != Fault::kVersion, DelegateInvalidCompatibility,
             "cannot run the payload: %s %lu, and this delegate reads version %lu",
             parsed.status().message, lu(version_mismatch(bytes).found),
             lu(version_mismatch(bytes).supported));
  NK_REQUIRE(parsed.ok(), InvalidProgram, "the payload of %lu bytes is damaged: %s", lu(bytes.size),
             parsed.status().message);
  NK_REQUIRE(reinterpret_cast<uintptr_t>(bytes.data) % kAlignment == 0, InvalidArgument,
             "the payload is not aligned: load the .pte at a multiple of 16 bytes");
  payload = parsed.value();
  return Error::Ok;
}

// The export states each argument's size and type in the compile specs io_bytes and io_types.
// Files from other exporters have neither; an open Program knows its sizes in any case.
Error expect_arguments(et::ArrayRef<et::CompileSpec> specs, Partition& partition) {
  const Payload& payload = partition.payload;
  const uint8_t* sizes = nullptr;
  const uint8_t* types = nullptr;
  for (const et::CompileSpec& spec : specs) {
    const bool is_sizes = std::strcmp(spec.key, "io_bytes") == 0;
    if (!is_sizes && std::strcmp(spec.key, "io_types") != 0) continue;
    NK_REQUIRE(spec.value.nbytes == payload.argument_count() * (is_sizes ? sizeof(uint32_t) : 1),
               InvalidProgram, "the compile spec %s does not describe %lu arguments", spec.key,
               lu(payload.argument_count()));
    (is_sizes ? sizes : types) = static_cast<const uint8_t*>(spec.value.buffer);
  }
  for (uint32_t index = 0; index < payload.port_count(); ++index) {
    const Port port = payload.port(index);
    uint32_t bytes = kAnySize;
    if (payload.is_open) {
      bytes = payload.port_bytes(index);
    } else if (sizes != nullptr) {
      std::memcpy(&bytes, sizes + port.argument * sizeof bytes, sizeof bytes);
    }
    new (partition.ports() + index)
        Expectation{bytes, static_cast<uint16_t>(port.argument),
                    types != nullptr ? types[port.argument] : kAnyType, port.channels_last};
  }
  return Error::Ok;
}

Error install_copy_callbacks() {
  static NeutronConfig config = {
      [](void* destination, void* source, uint32_t bytes, uint32_t /*channel*/) {
        std::memcpy(destination, source, bytes);
      },
      [](uint32_t /*channel*/) {}};
  return check_driver(neutronSetConfig(&config), "neutronSetConfig");
}

Error prepare(Partition& partition) {
  ET_CHECK_OK_OR_RETURN_ERROR(check_driver(neutronModelPrepare(&partition.config, &partition.model),
                                           "neutronModelPrepare", Error::InvalidProgram));
  const Error error = kStagesWeights ? install_copy_callbacks() : Error::Ok;
  if (error != Error::Ok) neutronModelUnprepare(partition.model);
  return error;
}

Error load(et::BackendInitContext& context, const et::FreeableBuffer* processed,
           et::ArrayRef<et::CompileSpec> specs, Partition*& partition) {
  Payload payload;
  ET_CHECK_OK_OR_RETURN_ERROR(read_payload(processed, payload));
  const et::Result<int> option = context.get_runtime_spec<int>("timeout_seconds");
  NK_REQUIRE(option.ok() ? *option > 0 : option.error() == Error::NotFound, InvalidArgument,
             "the option timeout_seconds must be a positive integer");
  const uint32_t timeout_seconds = option.ok() ? *option : kDefaultTimeoutSeconds;

  const size_t own_bytes = align_up(sizeof(Partition) + payload.port_count() * sizeof(Expectation));
  const size_t bytes = own_bytes + (kOwnsDriverContext ? neutronGetModelContextSize() : 0);
  et::MemoryAllocator* allocator = context.get_runtime_allocator();
  void* memory = allocator != nullptr ? allocator->allocate(bytes, kAlignment) : nullptr;
  NK_REQUIRE(memory != nullptr, DelegateMemoryAllocationFailed,
             "loading needs %lu bytes from the method allocator", lu(bytes));

  partition = new (memory) Partition{
      payload,
      {payload.microcode.data, payload.weights.data, payload.kernels.data, timeout_seconds},
      kOwnsDriverContext ? static_cast<uint8_t*>(memory) + own_bytes : nullptr};
  ET_CHECK_OK_OR_RETURN_ERROR(expect_arguments(specs, *partition));
  return prepare(*partition);
}

// ---- Running ----

// One call's memory. The scratch stands apart, since it is what a memory plan most often provides.
struct Workspace {
  uint8_t* scratch;
  uint8_t* rest;

  uint8_t* take(size_t bytes) {
    uint8_t* const buffer = rest;
    rest += align_up(bytes);
    return buffer;
  }
};

// All of it from the memory plan if that has room; else only the scratch, or nothing. What is left
// is one request to the temp allocator, so a failure can state the whole need.
Error reserve(et::BackendExecutionContext& context, uint64_t total_bytes, size_t scratch_bytes,
              Workspace& workspace) {
  size_t planned_bytes = 0;
  if (!context.scratch_buffers().empty()) {
    const et::Span<uint8_t> planned = context.scratch_buffers()[0];
    const size_t gap = -reinterpret_cast<uintptr_t>(planned.data()) % kAlignment;
    if (planned.size() > gap) {
      planned_bytes = planned.size() - gap;
      workspace.scratch = planned.data() + gap;
    }
  }
  if (planned_bytes >= total_bytes) {
    workspace.rest = workspace.scratch + align_up(scratch_bytes);
    return Error::Ok;
  }

  const bool scratch_is_planned = planned_bytes != 0 && planned_bytes >= scratch_bytes;
  const uint64_t bytes = total_bytes - (scratch_is_planned ? align_up(scratch_bytes) : 0);
  et::MemoryAllocator* allocator = context.get_temp_allocator();
  const bool can_ask = allocator != nullptr && bytes <= SIZE_MAX / 2;
  workspace.rest =
      can_ask ? static_cast<uint8_t*>(allocator->allocate(bytes, kAlignment)) : nullptr;
  NK_REQUIRE(workspace.rest != nullptr, DelegateMemoryAllocationFailed,
             "a run needs %lu bytes from the temp allocator", lu(bytes));
  if (!scratch_is_planned) workspace.scratch = workspace.take(scratch_bytes);
  return Error::Ok;
}

// Calls `visit(port index, argument)` for each port from `first` on, until an argument is refused.
// Looking at the arguments again costs less than the memory to remember them would.
template <class Visit>
Error visit_arguments(Partition& partition, et::Span<et::EValue*> args, uint32_t first,
                      const Visit& visit) {
  for (uint32_t index = first; index < partition.payload.port_count(); ++index) {
    const Expectation& port = partition.ports()[index];
    Argument argument;
    ET_CHECK_OK_OR_RETURN_ERROR(check_argument(args.data()[port.argument], port, argument));
    visit(index, argument);
  }
  return Error::Ok;
}

// Logs the profile too, if there is a tracer.
Error run_on_npu(NeutronModelHandle model, const NeutronDataConfig& data, Bytes profile,
                 et::EventTracer* tracer) {
  const bool logs = kLogsProfile && tracer != nullptr;
  if (kGatesPower) ET_CHECK_OK_OR_RETURN_ERROR(check_driver(neutronResume(), "neutronResume"));
  const et_timestamp_t start = logs ? et::pal_current_ticks() : 0;
  const Error error = check_driver(neutronRunBlocking(model, &data), "neutronRunBlocking");
  const et_timestamp_t run_ticks = logs ? et::pal_current_ticks() - start : 0;
  // The outputs are good even if the NPU stays powered, so this failure is only logged.
  if (kGatesPower) (void)check_driver(neutronSuspend(), "neutronSuspend");
  if (logs && error == Error::Ok) log_profile(*tracer, profile, run_ticks);
  return error;
}

Error run(et::BackendExecutionContext& context, Partition& partition, et::Span<et::EValue*> args) {
  const Payload& payload = partition.payload;
  NK_REQUIRE(args.size() == payload.argument_count(), InvalidArgument,
             "the call has %lu arguments, but the payload has %u inputs and %u outputs",
             lu(args.size()), payload.input_argument_count, payload.output_count);

  uint64_t total_bytes = payload.workspace_bytes(sizeof(void*));
  if (!kStagesWeights) total_bytes -= align_up(payload.prefetch_bytes);
  ET_CHECK_OK_OR_RETURN_ERROR(
      visit_arguments(partition, args, 0, [&](uint32_t, const Argument& argument) {
        if (argument.needs_copy()) total_bytes += align_up(argument.bytes);
      }));
  Workspace workspace{};
  ET_CHECK_OK_OR_RETURN_ERROR(reserve(context, total_bytes, payload.scratch_bytes, workspace));

  // The table (inputs, outputs, scratch, profile, debug) comes after its extras, so that empty
  // ones too have an address within the workspace.
  uint8_t* const profile = workspace.take(payload.profile_bytes);
  uint8_t* const debug = workspace.take(payload.debug_bytes);
  uint8_t* const staging = kStagesWeights ? workspace.take(payload.prefetch_bytes) : nullptr;
  auto** const buffers =
      reinterpret_cast<void**>(workspace.take(payload.pointer_table_bytes(sizeof(void*))));
  (void)visit_arguments(partition, args, 0, [&](uint32_t index, const Argument& argument) {
    uint8_t* const buffer = argument.needs_copy() ? workspace.take(argument.bytes) : argument.data;
    if (argument.needs_copy() && index < payload.input_count) copy_to_npu(argument, buffer);
    buffers[index] = buffer;
  });
  void** const extras = buffers + payload.port_count();
  extras[0] = workspace.scratch;
  extras[1] = profile;
  extras[2] = debug;

  NeutronDataConfig data{};
  data.inputs = const_cast<const void**>(buffers);
  data.outputs = buffers + payload.input_count;
  data.scratchWeights = staging;
  ET_CHECK_OK_OR_RETURN_ERROR(
      run_on_npu(partition.model, data, {profile, payload.profile_bytes}, context.event_tracer()));

  const auto copy_back = [&](uint32_t index, const Argument& argument) {
    if (argument.needs_copy()) copy_from_npu(argument, static_cast<uint8_t*>(buffers[index]));
  };
  return visit_arguments(partition, args, payload.input_count, copy_back);
}

class NeutronBackend final : public et::BackendInterface {
 public:
  bool is_available() const override {
    if (driver_is_initialized()) return true;
    ET_LOG(Error, "NeutronBackend: call neutronInit() before loading a method");
    return false;
  }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context,
                                       et::FreeableBuffer* processed,
                                       et::ArrayRef<et::CompileSpec> specs) const override {
    Partition* partition = nullptr;
    ET_CHECK_OK_OR_RETURN_ERROR(load(context, processed, specs, partition));
    return partition;
  }

  Error execute(et::BackendExecutionContext& context, et::DelegateHandle* handle,
                et::Span<et::EValue*> args) const override {
    NK_REQUIRE(handle != nullptr, DelegateInvalidHandle, "the handle is null");
    return run(context, *static_cast<Partition*>(handle), args);
  }

  void destroy(et::DelegateHandle* handle) const override {
    if (handle == nullptr) return;
    (void)check_driver(neutronModelUnprepare(static_cast<Partition*>(handle)->model),
                       "neutronModelUnprepare");
  }

  // Never called; the virtual destructor would otherwise link the heap's.
  static void operator delete(void* /*backend*/) {}  // NOLINT(misc-new-delete-overloads)
};

// The backend is never destroyed, so methods in static storage can still be unloaded at exit.
alignas(NeutronBackend) uint8_t backend_storage[sizeof(NeutronBackend)];
bool is_registered = neutronkitRegisterDelegate();

}  // namespace

extern "C" bool neutronkitRegisterDelegate() {
  if (is_registered) return true;
  auto* const backend = new (backend_storage) NeutronBackend;
  is_registered = et::register_backend({"NeutronBackend", backend}) == Error::Ok;
  return is_registered;
}

}  // namespace neutronkit::delegate
