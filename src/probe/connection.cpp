#include "probe/connection.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <cstring>

#include "probe/emit.hpp"
#include "probe/thread_state.hpp"

namespace memtally::probe {

constinit ImageState image{};
constinit Connection connection;

namespace {

constinit sockaddr_un collector_address{};
constinit uint32_t last_image_number = 0;
constinit size_t ring_slots = 0;

// libc's open, connect, sendmsg and close are cancellation points, and other preloaded libraries wrap them.
class Descriptor {
 public:
  explicit Descriptor(long number) : number_(static_cast<int>(number)) {}
  ~Descriptor() {
    if (number_ >= 0) syscall(SYS_close, number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  int get() const { return number_; }

 private:
  int number_;
};

/// Not by getenv, which bash and others replace with one that does not work this early.
const char* job_directory() {
  const size_t length = std::strlen(wire::kJobVariable);
  for (char** entry = environ; *entry; ++entry) {
    if (std::strncmp(*entry, wire::kJobVariable, length) == 0 && (*entry)[length] == '=')
      return *entry + length + 1;
  }
  return nullptr;
}

bool join_job() {
  const char* directory = job_directory();
  char* path = collector_address.sun_path;
  if (!directory ||
      std::strlen(directory) + std::strlen(wire::kJobSocketName) >= sizeof collector_address.sun_path) {
    return false;
  }
  char* name = stpcpy(path, directory);
  stpcpy(name, wire::kJobPageName);
  const Descriptor file(syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
  collector_address.sun_family = AF_UNIX;
  stpcpy(name, wire::kJobSocketName);

  auto* job =
      static_cast<wire::JobPage*>(map_directly(nullptr, sizeof(wire::JobPage), MAP_SHARED, file.get()));
  if (!job || job->magic != wire::kJobMagic) return false;
  connection.job = job;
  connection.sample_bytes = job->sample_bytes;
  return true;
}

/// Growing a file past RLIMIT_FSIZE would raise a signal, and a tight RLIMIT_AS is the program's to spend.
size_t affordable_slots() {
  rlimit file_size{};
  rlimit address_space{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  getrlimit(RLIMIT_AS, &address_space);
  size_t slots = wire::kMostSlots;
  while (slots > wire::kFewestSlots &&
         wire::ring_bytes(slots) > std::min(file_size.rlim_cur, address_space.rlim_cur / 64)) {
    slots /= 2;
  }
  return wire::ring_bytes(slots) <= file_size.rlim_cur ? slots : 0;
}

bool hand_over(int socket, int ring, const wire::Hello& hello) {
  iovec data{const_cast<wire::Hello*>(&hello), sizeof hello};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof ring)> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof ring), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &ring, sizeof ring);
  return syscall(SYS_connect, socket, &collector_address, sizeof collector_address) == 0 &&
         syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == sizeof hello;
}

bool open_ring() {
  const bool is_forked = last_image_number > 0;
  const wire::Hello hello{.pid = getpid(),
                          .parent_pid = is_forked ? connection.pid : getppid(),
                          .is_forked = is_forked,
                          .time_ns = monotonic_ns(),
                          .program_break = static_cast<uint64_t>(syscall(SYS_brk, 0))};
  const size_t slots = is_forked ? std::min(ring_slots, affordable_slots()) : affordable_slots();
  const Descriptor socket(syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const Descriptor file(memfd_create(wire::kRingName, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (slots == 0 || socket.get() < 0 ||
      ftruncate(file.get(), static_cast<off_t>(wire::ring_bytes(slots))) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return false;
  }
  // A child's ring takes the place of its parent's, which a hook that the fork interrupted may still write
  // to.
  void* place = is_forked ? &connection.ring.header() : nullptr;
  void* ring = map_directly(place, wire::ring_bytes(slots), MAP_SHARED | (place ? MAP_FIXED : 0), file.get());
  if (!ring || !hand_over(socket.get(), file.get(), hello)) return false;
  ring_slots = slots;
  connection.ring = {static_cast<wire::RingHeader*>(ring), slots, connection.job};
  connection.pid = hello.pid;
  return true;
}

void connect_image() {
  static constinit bool has_sought_job = false;
  if (!has_sought_job) join_job();
  has_sought_job = true;
  wire::JobPage* job = connection.job;
  if (!job) return;
  if (syscall(SYS_madvise, &image, sizeof image, MADV_WIPEONFORK) == 0 && open_ring()) {
    image.number.store(++last_image_number, std::memory_order_release);
  } else {
    job->unconnected_pids[job->unconnected.fetch_add(1) % job->unconnected_pids.size()].store(getpid());
  }
  job->call_collector();
}

}  // namespace

void* map_directly(void* address, size_t bytes, int flags, int descriptor) {
  const int saved_errno = errno;
  const long result =
      syscall(SYS_mmap, address, bytes, long{PROT_READ | PROT_WRITE}, long{flags}, long{descriptor}, 0L);
  errno = saved_errno;
  return result == -1 ? nullptr : reinterpret_cast<void*>(result);
}

bool ensure_connected() {
  // A sanitizer's runtime can allocate before libc has set up the environment.
  if (!connection.job && !environ) return false;
  if (image.phase.load(std::memory_order_acquire) != ImageState::settled && !local.is_connecting) {
    local.is_connecting = true;
    auto expected = ImageState::unconnected;
    if (image.phase.compare_exchange_strong(expected, ImageState::connecting)) {
      const int saved_errno = errno;
      connect_image();
      errno = saved_errno;
      image.phase.store(ImageState::settled, std::memory_order_release);
    }
    while (image.phase.load(std::memory_order_acquire) != ImageState::settled) sched_yield();
    local.is_connecting = false;
  }
  return image.number.load(std::memory_order_acquire) != 0;
}

void stop_recording() {
  if (image.number.exchange(0) != 0) connection.job->gave_up.fetch_add(1);
}

}  // namespace memtally::probe
