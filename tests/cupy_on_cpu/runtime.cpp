// Stands in for the functions that CuPy's runtime and driver modules export to its other modules.
// It follows threads.cpp. Device memory is host memory, and a call has finished its work when it
// returns, unless its stream is being captured.

#include <stdlib.h>

#include <functional>
#include <map>

extern "C" {
struct PyObject;
extern PyObject* PyExc_RuntimeError;
PyObject *Py_BuildValue(const char*, ...), *PyObject_CallFunction(PyObject*, const char*, ...);
PyObject* PyErr_Format(PyObject*, const char*, ...);
intptr_t PyLong_AsSsize_t(PyObject*);

long launches, graph_launches, uploads, downloads, waits, skip_kernels;
PyObject *compile_hook, *kernel_fault;
}

namespace {

constexpr int HOST = -1, MOST_ARGUMENTS = 4096;
// Each step gives what went wrong, or an empty text.
using Graph = std::vector<std::function<const char*()>>;

thread_local int device;
auto& owners = *new std::map<intptr_t, std::pair<size_t, int>>;  // It outlives CuPy's pools.
std::map<intptr_t, Graph*> capturing;
thread_local std::vector<Region> announced;
thread_local bool is_announced;

Graph* graph_of(intptr_t stream) { return capturing.count(stream) ? capturing[stream] : nullptr; }

PyObject* outcome(const char* fault) {
  return *fault ? PyErr_Format(kernel_fault, "%s", fault) : Py_BuildValue("");
}

PyObject* refused_in_capture(const char* what) {
  return PyErr_Format(PyExc_RuntimeError, "cudaErrorStreamCaptureUnsupported: %s", what);
}

intptr_t allocate(size_t size, int owner) {
  void* start = aligned_alloc(512, (size / 512 + 1) * 512);
  if (!skip_kernels) memset(start, 0xff, size);  // What is not set is NaN.
  owners[intptr_t(start)] = {size, owner};
  return intptr_t(start);
}

}  // namespace

extern "C" {

PyObject* nothing() { return outcome(""); }
PyObject* success() { return Py_BuildValue("i", 0); }
intptr_t handle() { static intptr_t last = 16; return ++last; }
int sim_getDevice() { return device; }
PyObject* sim_setDevice(int id) { return device = id, nothing(); }
PyObject* waited() { return ++waits, nothing(); }
PyObject* sim_streamSynchronize(intptr_t stream) {
  return graph_of(stream) ? refused_in_capture("a wait") : waited();
}

// Memory

int owner_of(intptr_t address) {
  auto at = owners.upper_bound(address);
  if (at == owners.begin()) return HOST;
  return --at, size_t(address - at->first) < at->second.first ? at->second.second : HOST;
}
intptr_t sim_malloc(size_t size) { return allocate(size, device); }
intptr_t sim_hostAlloc(size_t size) { return allocate(size, HOST); }
PyObject* sim_free(intptr_t start) { return owners.erase(start), free((void*)start), nothing(); }

PyObject* sim_memset(void* to, int byte, size_t size) {
  if (!skip_kernels) memset(to, byte, size);
  return nothing();
}
PyObject* sim_memsetAsync(void* to, int byte, size_t size, intptr_t stream) {
  if (!graph_of(stream)) return sim_memset(to, byte, size);
  graph_of(stream)->push_back([=] { return memset(to, byte, size), ""; });
  return nothing();
}

PyObject* sim_memcpy(void* to, void* from, size_t size) {
  int direction = (owner_of(intptr_t(to)) == HOST) - (owner_of(intptr_t(from)) == HOST);
  uploads += direction < 0, downloads += direction > 0;
  if (direction || !skip_kernels) memmove(to, from, size);
  return nothing();
}
PyObject* sim_memcpyAsync(void* to, void* from, size_t size, int, intptr_t stream) {
  if (!graph_of(stream)) return sim_memcpy(to, from, size);
  // A GPU would read the host's memory at each replay, long after CuPy has let go of it.
  if (owner_of(intptr_t(to)) == HOST || owner_of(intptr_t(from)) == HOST)
    return outcome("a transfer was captured");
  graph_of(stream)->push_back([=] { return memmove(to, from, size), ""; });
  return nothing();
}
PyObject* sim_memcpyPeer(void* to, int, void* from, int, size_t size) {
  return sim_memcpy(to, from, size);
}

// Kernels. A module is its source, and a kernel is compiled when it is asked for by name.

PyObject* sim_moduleLoadData(PyObject* source) { return Py_BuildValue("O", source); }
intptr_t sim_moduleGetFunction(PyObject* source, PyObject* name) {
  PyObject* address = PyObject_CallFunction(compile_hook, "OO", source, name);
  return address ? PyLong_AsSsize_t(address) : 0;
}

// The next launch of this thread is checked, and may touch only this memory.
void announce_regions(const Region* regions, int count) {
  announced.assign(regions, regions + count), is_announced = true;
}

// A launch with its own copy of the arguments, as a graph keeps it.
static std::function<const char*()> kept(Launch launch, bool is_checked) {
  static int sizes[MOST_ARGUMENTS];
  launch.kernel->entry(nullptr, launch.kernel->ranks, sizes);
  std::vector<std::vector<char>> values;
  for (int k = 0; sizes[k] >= 0; ++k)
    values.emplace_back((char*)launch.arguments[k], (char*)launch.arguments[k] + sizes[k]);
  return [=, regions = announced]() mutable -> const char* {
    std::vector<void*> arguments;
    std::vector<Region> allowed = regions;
    for (const Region& region : regions)
      if (is_checked && region.bytes && owner_of(region.start) == HOST) return "a graph uses freed memory";
    for (auto& value : values)
      arguments.push_back(value.data()), allowed.push_back({uintptr_t(value.data()), value.size(), 0});
    allowed.push_back({uintptr_t(arguments.data()), 8 * arguments.size(), 0});
    allowed.push_back({uintptr_t(launch.kernel->ranks), 4 * arguments.size(), 0});
    launch.arguments = arguments.data(), launch.regions = is_checked ? &allowed : nullptr;
    return run(launch);
  };
}

PyObject* sim_launchKernel(const Kernel* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                           unsigned by, unsigned bz, unsigned, intptr_t stream, void** values) {
  bool is_checked = is_announced;
  is_announced = false;
  if (!(gx && bx) || gx > INT32_MAX || gy > 65535 || gz > 65535 || bx * by * bz > MOST_THREADS)
    return PyErr_Format(PyExc_RuntimeError, "CUDA_ERROR_INVALID_VALUE: the size of a launch");
  Launch launch = {kernel, {gx, gy, gz}, {bx, by, bz}, values, nullptr};
  if (Graph* graph = graph_of(stream)) return graph->push_back(kept(launch, is_checked)), nothing();
  ++launches;
  return outcome(skip_kernels ? "" : is_checked ? kept(launch, true)() : run(launch));
}

// Graphs

int sim_streamIsCapturing(intptr_t stream) { return graph_of(stream) != nullptr; }
PyObject* sim_streamBeginCapture(intptr_t stream) {
  if (graph_of(stream)) return refused_in_capture("another capture");
  return capturing[stream] = new Graph, nothing();
}
Graph* sim_streamEndCapture(intptr_t stream) {
  Graph* graph = graph_of(stream);
  return capturing.erase(stream), graph;
}
Graph* sim_graphInstantiate(Graph* graph) { return new Graph(*graph); }
PyObject* sim_graphDestroy(Graph* graph) { return delete graph, nothing(); }

PyObject* sim_graphLaunch(Graph* graph, intptr_t stream) {
  if (graph_of(stream)) return refused_in_capture("the launch of a graph");
  ++graph_launches;
  for (size_t k = 0; k < graph->size() && !skip_kernels; ++k)
    if (const char* fault = (*graph)[k](); *fault) return outcome(fault);
  return nothing();
}
}
