#include "probe/runtime/connection.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/looks.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/seccomp.hpp"

namespace memtally::probe {

constinit ImageState image{};
constinit Connection connection;

namespace {

using wire::system_call;

constinit sockaddr_un collector_address{};
constinit uint32_t last_image_number = 0;
constinit size_t ring_slots = 0;

/// A thread may still be in a hook of the last late recording when the next begins. So its ring and its page
/// stay mapped, and their addresses are used again only after several more.
struct Places {
  void* page = nullptr;
  void* ring = nullptr;
};
constinit std::array<Places, 4> late_places{};
constinit size_t late_count = 0;

class Descriptor {
 public:
  explicit Descriptor(long number) : number_(static_cast<int>(number)) {}
  ~Descriptor() {
    if (number_ >= 0) system_call(SYS_close, number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  int get() const { return number_; }

 private:
  int number_;
};

/// Whether a seccomp filter has been installed since memtally started the job.
bool is_in_sandbox(const char* page_path) {
  const uint64_t level = wire::seccomp_level();
  if (level == 0) return false;
  const Descriptor file(system_call(SYS_openat, AT_FDCWD, page_path, O_RDONLY | O_CLOEXEC));
  std::array<uint64_t, offsetof(wire::JobPage, seccomp_level) / sizeof(uint64_t) + 1> words{};
  system_call(SYS_read, file.get(), words.data(), sizeof words);
  return level > words.back();
}

/// Valgrind takes the program's malloc over, and would report the probe's checks of memory as the program's
/// errors.
bool is_under_valgrind() {
  const char* preload = find_variable("LD_PRELOAD");
  return preload && std::strstr(preload, "/vgpreload_core-");
}

/// Until it has tested for a sandbox, this may only make system calls that the loader has already made.
/// The job's page goes to `place`, which is then set, or anywhere if that is null.
[[gnu::noinline]] bool join_job(const char* directory, void*& place) {
  char* path = collector_address.sun_path;
  if (!directory ||
      std::strlen(directory) + std::strlen(wire::kJobSocketName) >= sizeof collector_address.sun_path)
    return false;
  char* name = stpcpy(path, directory);
  stpcpy(name, wire::kJobPageName);
  if (is_in_sandbox(path)) return false;
  const Descriptor file(system_call(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
  collector_address.sun_family = AF_UNIX;
  stpcpy(name, wire::kJobSocketName);

  auto* job = static_cast<wire::JobPage*>(
      map_directly(place, sizeof(wire::JobPage), MAP_SHARED | (place ? MAP_FIXED : 0), file.get()));
  if (job) place = job;
  if (!job || job->magic != wire::kJobMagic) return false;
  connection.job = job;
  connection.sample_bytes = job->sample_bytes;
  connection.object_sample_bytes = job->object_sample_bytes;
  connection.takes_looks = job->takes_looks != 0;
  return true;
}

uint64_t soft_limit(int resource) {
  rlimit limit{};
  system_call(SYS_prlimit64, 0, resource, nullptr, &limit);
  return limit.rlim_cur;
}

/// Growing a file past RLIMIT_FSIZE would raise a signal, and the program needs a tight RLIMIT_AS for itself.
size_t affordable_slots() {
  const uint64_t file_bytes = soft_limit(RLIMIT_FSIZE);
  const uint64_t max_bytes = std::min(file_bytes, soft_limit(RLIMIT_AS) / 64);
  size_t slots = wire::kMaxSlots;
  while (slots > wire::kMinSlots && wire::ring_bytes(slots) > max_bytes) slots /= 2;
  return wire::ring_bytes(slots) <= file_bytes ? slots : 0;
}

bool hand_over(int socket, int ring, const wire::Hello& hello) {
  iovec data{const_cast<wire::Hello*>(&hello), sizeof hello};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof ring)> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof ring), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &ring, sizeof ring);
  return system_call(SYS_connect, socket, &collector_address, sizeof collector_address) == 0 &&
         system_call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == sizeof hello;
}

/// The ring goes to `place`, as the page does in join_job.
bool open_ring(bool is_forked, void*& place) {
  const wire::Hello hello{
      .pid = own_pid(),
      .parent_pid = is_forked ? connection.pid : static_cast<pid_t>(system_call(SYS_getppid)),
      .is_forked = is_forked,
      .is_attached = connection.is_late && !is_forked,
      .time_ns = wire::kernel_monotonic_ns(),
      .program_break = static_cast<uint64_t>(system_call(SYS_brk, 0)),
      .look = look_addresses()};
  // All rings of a late probe have one size, so that each fits where another was.
  const size_t slots = ring_slots == 0                    ? affordable_slots()
                       : ring_slots <= affordable_slots() ? ring_slots
                       : connection.is_late               ? 0
                                                          : affordable_slots();
  const Descriptor socket(system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const Descriptor file(system_call(SYS_memfd_create, wire::kRingName, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (slots == 0 || socket.get() < 0 ||
      system_call(SYS_ftruncate, file.get(), wire::ring_bytes(slots)) != 0 ||
      system_call(SYS_fcntl, file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return false;
  }
  void* ring = map_directly(place, wire::ring_bytes(slots), MAP_SHARED | (place ? MAP_FIXED : 0), file.get());
  if (!ring) return false;
  place = ring;
  ring_slots = slots;
  if (!hand_over(socket.get(), file.get(), hello)) return false;
  if (connection.takes_looks) allow_tracing_by_peer(socket.get());
  connection.ring = {static_cast<wire::RingHeader*>(ring), slots, connection.job};
  connection.pid = hello.pid;
  return true;
}

void connect_image() {
  wire::JobPage* job = connection.job;
  // A child does not inherit mlockall.
  const bool is_forked = last_image_number > 0;
  if (is_forked) connection.locks_new_memory.store(false);
  // A child's ring takes the place of its parent's, which a hook that the fork interrupted may still write
  // to.
  void* place = is_forked ? &connection.ring.header() : nullptr;
  if (system_call(SYS_madvise, &image, sizeof image, MADV_WIPEONFORK) == 0 && open_ring(is_forked, place)) {
    image.number.store(++last_image_number, std::memory_order_release);
  } else {
    job->unconnected_pids[job->unconnected.fetch_add(1) % job->unconnected_pids.size()].store(own_pid());
  }
  job->call_collector();
}

[[gnu::noinline]] void connect_once() {
  // Other threads may be waiting for this one, so no signal handler may take it away.
  const ScopedBlockSignals blocked;
  auto expected = ImageState::unconnected;
  if (image.phase.compare_exchange_strong(expected, ImageState::connecting)) {
    connect_image();
    image.phase.store(ImageState::settled, std::memory_order_release);
  }
  constexpr uint64_t kMaxWaitNs = 10'000'000'000;
  for (wire::WaitClock clock; image.phase.load() != ImageState::settled;) {
    if (clock.tick(0) >= kMaxWaitNs) return image.phase.store(ImageState::settled);
    system_call(SYS_sched_yield);
  }
}

}  // namespace

const char* find_variable(const char* name) {
  const size_t length = std::strlen(name);
  for (char** entry = environ; entry && *entry; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

void* map_directly(void* address, size_t bytes, int flags, int descriptor) {
  const long result = system_call(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (result < 0) return nullptr;
  if (connection.locks_new_memory.load()) system_call(SYS_munlock, result, bytes);
  return reinterpret_cast<void*>(result);
}

bool ensure_connected() {
  if (connection.is_disconnected_for_good.load()) return false;
  if (!connection.job) {
    // A sanitizer's runtime can allocate before libc has set up the environment.
    if (!environ) return false;
    // There is no other thread yet, since pthread_create comes this way too.
    void* anywhere = nullptr;
    if (next().is_glibc() && !connection.is_late && !is_under_valgrind())
      join_job(find_variable(wire::kJobVariable), anywhere);
    connection.is_disconnected_for_good.store(!connection.job);
    if (!connection.job) return false;
  }
  if (image.phase.load(std::memory_order_acquire) != ImageState::settled)
    with_stack_room([] { connect_once(); });
  return image.number.load(std::memory_order_acquire) != 0;
}

bool connect_late(const char* directory) {
  Places& places = late_places[late_count++ % late_places.size()];
  if (!join_job(directory, places.page) || !open_ring(false, places.ring)) return false;
  image.phase.store(ImageState::settled);
  connection.is_disconnected_for_good.store(false);
  image.number.store(++last_image_number, std::memory_order_release);
  connection.job->call_collector();
  return true;
}

void release_ring() {
  if (connection.ring.bytes() == 0) return;
  wire::RingHeader& header = connection.ring.header();
  if (map_directly(&header, connection.ring.bytes(), MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1))
    header.is_closed.store(1);
}

void discard(void* table, size_t bytes) {
  const uintptr_t begin = id_of(table), end = begin + bytes;
  const uintptr_t first = (begin + kLargestPage - 1) & -kLargestPage, last = end & -kLargestPage;
  if (first < last && system_call(SYS_madvise, first, last - first, MADV_DONTNEED) == 0) {
    std::memset(reinterpret_cast<void*>(last), 0, end - last);
    bytes = first - begin;
  }
  std::memset(table, 0, bytes);
}

void stop_recording() {
  // It may have been the ring of an earlier attach that refused.
  if (!connection.is_late || is_attached()) give_up_recording();
}

void give_up_recording() {
  if (image.number.exchange(0) != 0) connection.job->gave_up.fetch_add(1);
}

bool disconnect_for_good() {
  connection.is_disconnected_for_good.store(true);
  return image.number.exchange(0) != 0;
}

}  // namespace memtally::probe
