// Callbacks around the driver's functions. The runtime's calls pass through these too, so its own domain
// stays off.
#include <cupti.h>

#include <array>
#include <initializer_list>
#include <new>
#include <string_view>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/injection.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe::cuda {
namespace {

using Change = wire::DeviceObjectChanged::Change;
using wire::BlockName;
using wire::DeviceMemory;

// CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR and CUpti_StateData, which CUDA 12.1's headers lack.
constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
constexpr CUpti_CallbackId kFatalError = 1;
struct StateData {
  CUptiResult result;
  const char* message;
};

/// A call of the driver that has returned.
struct Call {
  const CUpti_CallbackData& data;
  CUresult result;
  bool succeeded;
  uint64_t begin_ns;
  uint64_t end_ns;
  uint64_t graph;  ///< Not zero if stream capture turned the call into a node of this graph.

  template <class Parameters>
  const Parameters& parameters() const {
    return *static_cast<const Parameters*>(data.functionParams);
  }
};

/// Between the entry and the exit of this thread's call.
struct OpenCall {
  uint64_t graph;
  bool copies_graph;
  DeviceCall* marks_backing;
  alignas(DeviceCall) std::byte storage[sizeof(DeviceCall)];
};
[[gnu::tls_model("initial-exec")]] constinit thread_local OpenCall open_call{};

using probe::id_of;
uint64_t id_of(unsigned long long handle) { return handle; }

uint64_t device_of(CUcontext context, uint64_t otherwise) {
  uint32_t ordinal = 0;
  return context && cupti.cuptiGetDeviceId(context, &ordinal) == CUPTI_SUCCESS ? seen_device(ordinal)
                                                                               : otherwise;
}

/// `out` is the call's output parameter, which only a call that succeeded has written.
template <class Out>
wire::DeviceAllocated allocation(const Call& call, const Out* out, uint64_t bytes,
                                 DeviceMemory memory = DeviceMemory::device) {
  return {.api = kApi,
          .device = device_of(call.data.context, 0),
          .id = call.succeeded ? id_of(*out) : 0,
          .memory = memory,
          .bytes = bytes,
          .begin_ns = call.begin_ns,
          .end_ns = call.end_ns,
          .failed = !call.succeeded,
          .context = id_of(call.data.context),
          .graph = call.succeeded ? call.graph : 0};
}

/// Other errors say nothing about memory. PyTorch, for one, asks for a kind of handle that most machines
/// refuse, and then for another. A value is also invalid if it is zero or misaligned.
bool is_refusal(CUresult result, uint64_t bytes) {
  constexpr uint64_t kMoreThanAnyDeviceBytes = uint64_t{1} << 40;
  return result == CUDA_ERROR_OUT_OF_MEMORY ||
         (result == CUDA_ERROR_INVALID_VALUE && bytes >= kMoreThanAnyDeviceBytes);
}

void report_allocation(const Call& call, const wire::DeviceAllocated& event) {
  if (!call.succeeded && !is_refusal(call.result, event.bytes)) return;
  send_with_stack(event);
  // It is the host that is short of pinned memory.
  if (event.failed && event.memory == DeviceMemory::pinned) send_with_stack(wire::RequestFailed{event.bytes});
}

template <class Parameters>
void on_alloc(const Call& call) {
  const auto& asked = call.parameters<Parameters>();
  report_allocation(call, allocation(call, asked.dptr, asked.bytesize));
}

void on_alloc_pitch(const Call& call) {
  const auto& asked = call.parameters<cuMemAllocPitch_v2_params>();
  report_allocation(call, allocation(call, asked.dptr,
                                     (call.succeeded ? *asked.pPitch : asked.WidthInBytes) * asked.Height));
}

template <class Parameters>
void on_alloc_async(const Call& call) {
  const auto& asked = call.parameters<Parameters>();
  wire::DeviceAllocated event = allocation(call, asked.dptr, asked.bytesize);
  event.context = 0;  // A pool belongs to the device.
  if constexpr (requires { asked.pool; }) {
    event.source = id_of(asked.pool);
  } else {
    event.source = id_of(asked.hStream);
  }
  report_allocation(call, event);
}

void place_source(const void* source, uint64_t device) {
  send(wire::DeviceObjectChanged{Change::source_placed, id_of(source), device});
}

void place_pool(CUmemoryPool pool, const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_INVALID) return;  // A pool of managed memory need have no place.
  place_source(pool,
               location.type == CU_MEM_LOCATION_TYPE_DEVICE ? seen_device(location.id) : wire::kNoDevice);
}

void on_pool_created(const Call& call) {
  const auto& asked = call.parameters<cuMemPoolCreate_params>();
  if (call.succeeded) place_pool(*asked.pool, asked.poolProps->location);
}

/// A device's default pool and its current one are asked for with the same parameters.
void on_pool_of_device(const Call& call) {
  const auto& asked = call.parameters<cuDeviceGetMemPool_params>();
  if (call.succeeded) place_source(*asked.pool, seen_device(asked.dev));
}

/// The same by a location. Headers before CUDA 13 lack these functions.
void on_pool_of_location(const Call& call) {
  struct Parameters {
    CUmemoryPool* pool;
    CUmemLocation* location;
  };
  const auto& asked = call.parameters<Parameters>();
  if (call.succeeded) place_pool(*asked.pool, *asked.location);
}

void on_pool_destroyed(const Call& call) {
  if (call.succeeded)
    send(wire::DeviceObjectChanged{Change::source_destroyed,
                                   id_of(call.parameters<cuMemPoolDestroy_params>().pool)});
}

template <class Parameters>
void on_alloc_host(const Call& call) {
  const auto& asked = call.parameters<Parameters>();
  report_allocation(call, allocation(call, asked.pp, asked.bytesize, DeviceMemory::pinned));
}

void on_register(const Call& call) {
  const auto& asked = call.parameters<cuMemHostRegister_v2_params>();
  if (!call.succeeded) return;
  wire::DeviceAllocated event = allocation(call, &asked.p, asked.bytesize, DeviceMemory::borrowed);
  event.name = BlockName::lent_address;
  send_with_stack(event);
}

void on_create(const Call& call) {
  const auto& asked = call.parameters<cuMemCreate_params>();
  if (!asked.prop) return;
  const bool on_device = asked.prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  wire::DeviceAllocated event =
      allocation(call, asked.handle, asked.size, on_device ? DeviceMemory::device : DeviceMemory::pinned);
  if (on_device) event.device = seen_device(asked.prop->location.id);
  event.name = BlockName::handle;
  event.context = 0;
  report_allocation(call, event);
}

template <class Parameters, auto kBlock, BlockName kName = BlockName::address>
void on_free(const Call& call) {
  if (call.succeeded)
    send(wire::DeviceFreed{kApi, kName, id_of(call.parameters<Parameters>().*kBlock), call.begin_ns,
                           call.end_ns, call.graph});
}

void on_map(const Call& call) {
  const auto& asked = call.parameters<cuMemMap_params>();
  if (call.succeeded) send(wire::DeviceObjectChanged{Change::mapped, asked.handle, asked.ptr, asked.size});
}

void on_unmap(const Call& call) {
  const auto& asked = call.parameters<cuMemUnmap_params>();
  if (call.succeeded) send(wire::DeviceObjectChanged{Change::unmapped, 0, asked.ptr, asked.size});
}

void on_retain(const Call& call) {
  const auto& asked = call.parameters<cuMemRetainAllocationHandle_params>();
  if (call.succeeded) send(wire::DeviceObjectChanged{Change::retained, *asked.handle, id_of(asked.addr)});
}

void on_work(const Call& call) {
  if (records_work() && (!call.succeeded || call.graph != 0))
    send(wire::DeviceCalled{.correlation = call.data.correlationId, .withdrawn = true});
}

/// Every variant starts with the same two parameters.
void on_instantiate(const Call& call) {
  const auto& asked = call.parameters<cuGraphInstantiateWithFlags_params>();
  if (call.succeeded)
    send(wire::DeviceObjectChanged{Change::graph_copied, id_of(*asked.phGraphExec), id_of(asked.hGraph)});
}

void on_graph_clone(const Call& call) {
  const auto& asked = call.parameters<cuGraphClone_params>();
  if (call.succeeded)
    send(wire::DeviceObjectChanged{Change::graph_copied, id_of(*asked.phGraphClone),
                                   id_of(asked.originalGraph)});
}

/// Both variants start with the same two parameters.
void on_graph_update(const Call& call) {
  const auto& asked = call.parameters<cuGraphExecUpdate_v2_params>();
  if (call.succeeded)
    send(wire::DeviceObjectChanged{Change::graph_copied, id_of(asked.hGraphExec), id_of(asked.hGraph)});
}

void on_graph_launch(const Call& call) {
  on_work(call);
  if (call.succeeded && call.graph == 0)
    send(wire::DeviceObjectChanged{Change::graph_launched,
                                   id_of(call.parameters<cuGraphLaunch_params>().hGraph)});
}

template <class Parameters, auto kGraph>
void on_graph_destroy(const Call& call) {
  if (call.succeeded)
    send(wire::DeviceObjectChanged{Change::graph_destroyed, id_of(call.parameters<Parameters>().*kGraph)});
}

/// Every variant starts with a pointer to the new context.
void on_new_context(const Call& call) {
  CUcontext context = call.succeeded ? *call.parameters<CUcontext*>() : nullptr;
  send(wire::DeviceStartup{kApi, device_of(context, wire::kNoDevice), call.end_ns - call.begin_ns});
}

void on_load(const Call& call) {
  send(wire::DeviceStartup{kApi, device_of(call.data.context, wire::kNoDevice), call.end_ns - call.begin_ns,
                           true});
}

enum class AtEntry : uint8_t {
  nothing,
  take_stack,         ///< Not at exit: a blocking copy's record can be delivered before that.
  take_launch_stack,  ///< The same, for a call that is sure to give a record.
  mark_backing,       ///< The driver may map host memory for it.
  copy_graph,         ///< The nodes that it creates stand for those of the original.
  flush,              ///< The context's records may be about to be lost.
  force_flush,        ///< They will be, finished or not.
};

struct Watched {
  std::string_view name;  ///< Without _ptsz or _ptds. A final * matches any rest.
  void (*at_exit)(const Call&) = nullptr;
  AtEntry at_entry = AtEntry::nothing;
};

// By name, so that a CUPTI newer than our headers has its new copies and launches watched too.
constexpr Watched kWatched[] = {
    {"cuMemAlloc_v2", on_alloc<cuMemAlloc_v2_params>, AtEntry::mark_backing},
    {"cuMemAllocManaged", on_alloc<cuMemAllocManaged_params>, AtEntry::mark_backing},
    {"cuMemAllocPitch_v2", on_alloc_pitch, AtEntry::mark_backing},
    {"cuMemFree_v2", on_free<cuMemFree_v2_params, &cuMemFree_v2_params::dptr>},
    {"cuMemAllocAsync", on_alloc_async<cuMemAllocAsync_params>},
    {"cuMemAllocFromPoolAsync", on_alloc_async<cuMemAllocFromPoolAsync_params>},
    {"cuMemFreeAsync", on_free<cuMemFreeAsync_params, &cuMemFreeAsync_params::dptr>},
    {"cuMemPoolCreate", on_pool_created},
    {"cuDeviceGetDefaultMemPool", on_pool_of_device},
    {"cuDeviceGetMemPool", on_pool_of_device},
    {"cuMemGetDefaultMemPool", on_pool_of_location},
    {"cuMemGetMemPool", on_pool_of_location},
    {"cuMemPoolDestroy", on_pool_destroyed},
    {"cuMemCreate", on_create, AtEntry::mark_backing},
    {"cuMemRetainAllocationHandle", on_retain},
    {"cuMemRelease", on_free<cuMemRelease_params, &cuMemRelease_params::handle, BlockName::handle>},
    {"cuMemMap", on_map},
    {"cuMemUnmap", on_unmap},
    {"cuMemHostAlloc", on_alloc_host<cuMemHostAlloc_params>, AtEntry::mark_backing},
    {"cuMemAllocHost_v2", on_alloc_host<cuMemAllocHost_v2_params>, AtEntry::mark_backing},
    {"cuMemFreeHost", on_free<cuMemFreeHost_params, &cuMemFreeHost_params::p>},
    {"cuMemHostRegister_v2", on_register},
    {"cuMemHostUnregister",
     on_free<cuMemHostUnregister_params, &cuMemHostUnregister_params::p, BlockName::lent_address>},
    {"cuLaunchKernel*", on_work, AtEntry::take_launch_stack},
    {"cuLaunchCooperativeKernel*", on_work, AtEntry::take_launch_stack},
    {"cuMemcpy*", on_work, AtEntry::take_stack},
    {"cuMemset*", on_work, AtEntry::take_stack},
    {"cuGraphLaunch", on_graph_launch, AtEntry::take_stack},
    {"cuGraphInstantiate*", on_instantiate, AtEntry::copy_graph},
    {"cuGraphClone", on_graph_clone, AtEntry::copy_graph},
    {"cuGraphExecUpdate*", on_graph_update, AtEntry::copy_graph},
    {"cuGraphDestroy", on_graph_destroy<cuGraphDestroy_params, &cuGraphDestroy_params::hGraph>},
    {"cuGraphExecDestroy",
     on_graph_destroy<cuGraphExecDestroy_params, &cuGraphExecDestroy_params::hGraphExec>},
    {"cuDevicePrimaryCtxRetain", on_new_context},
    {"cuCtxCreate*", on_new_context},
    {"cuModuleLoad*", on_load},
    {"cuLibraryLoad*", on_load},
    {"cuDevicePrimaryCtxReset*", nullptr, AtEntry::force_flush},
    {"cuDevicePrimaryCtxRelease*", nullptr, AtEntry::flush},
    {"cuCtxDestroy*", nullptr, AtEntry::force_flush},
};

/// By callback id. CUDA 13.0 has 807 of them.
constinit std::array<const Watched*, 2048> watched_by_id{};

const Watched* watched_by_name(std::string_view name) {
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name.remove_suffix(5);
  for (const Watched& watched : kWatched) {
    const std::string_view stem(watched.name.data(), watched.name.size() - 1);
    if (watched.name.ends_with('*') ? name.starts_with(stem) : name == watched.name) return &watched;
  }
  return nullptr;
}

void on_entry(const Watched& watched, const CUpti_CallbackData& data) {
  constexpr size_t kMinBackingBytes = 4096;
  open_call.graph = 0;
  open_call.copies_graph = watched.at_entry == AtEntry::copy_graph;
  const bool launches = watched.at_entry == AtEntry::take_launch_stack;
  if (records_work() && (launches || watched.at_entry == AtEntry::take_stack))
    send_with_stack(wire::DeviceCalled{.correlation = data.correlationId, .launches = launches});
  if (watched.at_entry == AtEntry::mark_backing && !open_call.marks_backing)
    open_call.marks_backing = new (open_call.storage) DeviceCall(kMinBackingBytes);
  if (watched.at_entry == AtEntry::flush) flush_before_reset(0);
  if (watched.at_entry == AtEntry::force_flush) flush_before_reset(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  *data.correlationData = monotonic_ns();
}

void on_return(const Watched& watched, const CUpti_CallbackData& data) {
  const uint64_t end_ns = monotonic_ns();
  if (open_call.marks_backing) open_call.marks_backing->~DeviceCall();
  open_call.marks_backing = nullptr;
  open_call.copies_graph = false;
  // A call that was under way when we subscribed has no entry time.
  const uint64_t entry_ns = *data.correlationData;
  const uint64_t begin_ns = entry_ns != 0 && entry_ns <= end_ns ? entry_ns : end_ns;
  const CUresult result = *static_cast<const CUresult*>(data.functionReturnValue);
  if (watched.at_exit)
    watched.at_exit({data, result, result == CUDA_SUCCESS, begin_ns, end_ns, open_call.graph});
}

/// The id that the records of the node's work will bear, or 0.
uint64_t node_id(CUgraphNode node) {
  uint64_t id = 0;
  return node && cupti.cuptiGetGraphNodeId(node, &id) == CUPTI_SUCCESS ? id : 0;
}

/// It comes inside the call that was captured or that added the node, so the stack is that call's.
void on_node_created(const CUpti_GraphData& data) {
  // The only sign of stream capture that needs no call to CUDA.
  open_call.graph = id_of(data.graph);
  if (!holds_records() || open_call.copies_graph) return;
  if (const uint64_t node = node_id(data.node))
    send_with_stack(wire::DeviceObjectChanged{Change::node_created, node});
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const auto* const graph = static_cast<const CUpti_GraphData*>(data.resourceDescriptor);
  switch (id) {
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
      if (graph) on_node_created(*graph);
      return;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
      if (graph && holds_records())
        send(wire::DeviceObjectChanged{Change::node_cloned, node_id(graph->node),
                                       node_id(graph->originalNode)});
      return;
    case CUPTI_CBID_RESOURCE_STREAM_CREATED:
      if (const uint64_t device = device_of(data.context, wire::kNoDevice); device != wire::kNoDevice)
        place_source(data.resourceHandle.stream, device);
      return;
    case CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING:
      return send(wire::DeviceObjectChanged{Change::source_destroyed, id_of(data.resourceHandle.stream)});
    case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
      // The runtime destroys its contexts at exit. What they still hold then has leaked.
      if (!is_exiting()) send(wire::DeviceObjectChanged{Change::context_destroyed, id_of(data.context)});
      return;
    default:
      return;
  }
}

}  // namespace

void CUPTIAPI on_callback(void* /*unused*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  if (!is_active()) return;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE)
    return on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
  if (domain == kStateDomain && id == kFatalError)
    return on_fatal_error(static_cast<const StateData*>(data)->result,
                          static_cast<const StateData*>(data)->message);
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= watched_by_id.size() || !watched_by_id[id]) return;
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  (call.callbackSite == CUPTI_API_ENTER ? on_entry : on_return)(*watched_by_id[id], call);
}

CUptiResult enable_callbacks(CUpti_SubscriberHandle subscriber) {
  for (CUpti_CallbackId id = 1; id < watched_by_id.size(); ++id) {
    const char* name = nullptr;
    if (cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name) continue;
    watched_by_id[id] = watched_by_name(name);
    // For memory alone, a launch or a copy is not even interrupted.
    if (!watched_by_id[id] || (!records_work() && watched_by_id[id]->at_exit == on_work)) continue;
    const CUptiResult result = cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    // CUPTI may know the name of an obsolete function and still refuse its id.
    if (result != CUPTI_SUCCESS && result != CUPTI_ERROR_INVALID_PARAMETER) return result;
  }
  cupti.cuptiEnableCallback(1, subscriber, kStateDomain, kFatalError);  // An older CUPTI refuses.
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_STREAM_CREATED,
        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING}) {
    const CUptiResult result = cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
    if (result != CUPTI_SUCCESS) return result;
  }
  return CUPTI_SUCCESS;
}

}  // namespace memtally::probe::cuda
