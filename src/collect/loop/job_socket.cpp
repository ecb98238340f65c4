#include "collect/loop/job_socket.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <bit>
#include <cstring>
#include <system_error>

#include "wire/seccomp.hpp"

#include "wire/sampling.hpp"

namespace memtally::collect {
namespace {

void require_call(bool succeeded, const std::string& what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

template <class T>
std::unique_ptr<T, Unmap> map_shared(const base::Descriptor& file, size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return {address == MAP_FAILED ? nullptr : static_cast<T*>(address), Unmap{bytes}};
}

/// A ring that could shrink would let the program end the collector with SIGBUS.
void map_ring(const base::Descriptor& file, Connection& connection) {
  struct stat status {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file.get(), &status) != 0) return;
  const size_t slots = std::bit_floor(static_cast<size_t>(status.st_size) / sizeof(wire::Slot));
  if (slots < wire::kMinSlots || wire::ring_bytes(slots) != static_cast<size_t>(status.st_size)) return;
  connection.ring = map_shared<wire::RingHeader>(file, wire::ring_bytes(slots));
  connection.slots = slots;
}

/// False if nothing has arrived yet.
bool receive_ring(const base::Descriptor& socket, std::vector<Connection>& connections) {
  Connection connection;
  iovec data{&connection.hello, sizeof connection.hello};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t received = recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received < 0 && errno == EAGAIN) return false;

  ucred peer{};
  socklen_t size = sizeof peer;
  if (received != sizeof connection.hello ||
      getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return true;
  // gVisor gives the caller's own credentials.
  connection.pid = peer.pid != getpid() ? peer.pid : connection.hello.pid;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); rights && rights->cmsg_type == SCM_RIGHTS) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    map_ring(base::Descriptor(number), connection);
  }
  connections.push_back(std::move(connection));
  return true;
}

}  // namespace

JobSocket::Directory::Directory(const JobGuest& guest) {
  // A socket's path must be short, and absolute since the program may change directory.
  constexpr size_t kLongestParent = 70;
  const char* preferred = guest.root.empty() && !guest.user ? std::getenv("TMPDIR") : nullptr;
  for (const std::string parent : {preferred ? preferred : "", "/tmp", "/dev/shm"}) {
    std::string name = guest.root + parent + "/memtally-XXXXXX";
    if (!parent.starts_with('/') || parent.size() > kLongestParent || !mkdtemp(name.data())) continue;
    path = name;
    return;
  }
  require_call(false, "cannot make a directory in /tmp (set TMPDIR to a short path that you can write to)");
}

void JobSocket::Directory::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

JobSocket::JobSocket(uint64_t sample_bytes, const JobGuest& guest) : directory_(guest) {
  const std::string prefix = directory_.path;
  const std::string failure = "cannot prepare " + prefix + " (set TMPDIR to another place)";
  const base::Descriptor file(
      ::open((prefix + wire::kJobPageName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  // Really written, since a store to a hole on a full disk would raise SIGBUS.
  const std::array<char, sizeof(wire::JobPage)> zeros{};
  require_call(write(file.get(), zeros.data(), zeros.size()) == sizeof zeros, failure);
  page_ = map_shared<wire::JobPage>(file, sizeof(wire::JobPage));
  require_call(page_ != nullptr, failure);

  sockaddr_un address{.sun_family = AF_UNIX};
  (prefix + wire::kJobSocketName).copy(address.sun_path, sizeof address.sun_path - 1);
  listener_ = base::Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  require_call(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                   listen(listener_.get(), INT_MAX) == 0,
               failure);
  // The folder stays memtally's, so that the other user cannot put anything else under these names.
  require_call(
      !guest.user || (fchown(file.get(), *guest.user, -1) == 0 && chmod(address.sun_path, 0600) == 0 &&
                      lchown(address.sun_path, *guest.user, -1) == 0 && chmod(prefix.c_str(), 0711) == 0),
      failure);

  page_->magic = wire::kJobMagic;
  page_->sample_bytes = sample_bytes;
  page_->object_sample_bytes = wire::kObjectSampleBytes;
  page_->seccomp_level = wire::seccomp_level();
}

void JobSocket::open() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&page_->collector_alive, &attributes);
  pthread_mutex_lock(&page_->collector_alive);
}

void JobSocket::close() {
  // Unlocking would follow list pointers that the program can overwrite. Clearing is all that the probes
  // need, but the page must then stay mapped, as the owner's list of robust mutexes leads into it.
  std::memset(&page_->collector_alive, 0, sizeof(pthread_mutex_t));
  // Other processes have inherited the socket, so closing it would not be enough.
  unlink((directory_.path.string() + wire::kJobSocketName).c_str());
  silent_.clear();
}

std::vector<Connection> JobSocket::accept() {
  std::vector<Connection> connections;
  std::erase_if(silent_, [&](const base::Descriptor& socket) { return receive_ring(socket, connections); });
  // Even an accept that fails makes a socket first.
  if (pollfd waiting{listener_.get(), POLLIN}; poll(&waiting, 1, 0) == 0) return connections;
  while (base::Descriptor socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    if (!receive_ring(socket, connections)) silent_.push_back(std::move(socket));
  }
  return connections;
}

}  // namespace memtally::collect
