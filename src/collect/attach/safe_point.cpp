#include "collect/attach/safe_point.hpp"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <string>

namespace memtally::collect {
namespace {

/// Opens a module's file as the process sees it. libdw reads one that has been deleted from memory.
int open_module_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base, char** file,
                     Elf** elf) {
  if (name[0] != '/' || std::string_view(name).ends_with(" (deleted)"))
    return dwfl_linux_proc_find_elf(module, data, name, base, file, elf);
  const std::string path = *static_cast<const std::string*>(*data) + name;
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)
             ? open(path.c_str(), O_RDONLY | O_CLOEXEC)
             : -1;
}

/// A search for debug files could ask a server, while the thread stands still.
int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                       char**) {
  return -1;
}

constexpr Dwfl_Callbacks kUnwinderCallbacks{.find_elf = open_module_file,
                                            .find_debuginfo = find_no_debug_file};

}  // namespace

bool is_safe_wait([[maybe_unused]] const ProcFiles& files, [[maybe_unused]] const BlockedCall& call) {
#ifdef __x86_64__
  // Older headers lack this.
  constexpr long kEpollPwait2 = 441;
  switch (call.number) {
    // clang-format off
    case SYS_epoll_wait: case SYS_epoll_pwait: case kEpollPwait2: case SYS_poll: case SYS_ppoll:
    case SYS_select: case SYS_pselect6: case SYS_nanosleep: case SYS_clock_nanosleep: case SYS_restart_syscall:
    case SYS_accept: case SYS_accept4: case SYS_recvfrom: case SYS_recvmsg: case SYS_sendto: case SYS_sendmsg:
    case SYS_pause: case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait: case SYS_wait4: case SYS_waitid:
    case SYS_msgrcv: case SYS_semop: case SYS_semtimedop: case SYS_mq_timedreceive: case SYS_flock:
      // clang-format on
      return true;
    case SYS_futex: {
      // libc's own locks wait with FUTEX_WAIT for the value 2.
      const auto operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
      return operation == FUTEX_WAIT_BITSET ||
             (operation == FUTEX_WAIT && static_cast<int>(call.arguments[2]) != 2);
    }
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev: {
      // malloc reads some files of the kernel's.
      struct stat status {};
      const std::string path = files.path("fd/" + std::to_string(static_cast<int>(call.arguments[0])));
      return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
    }
    default:
      break;
  }
#endif
  return false;
}

bool is_safe_stack(const std::vector<RemoteModule::Role>& frames, bool is_whole, bool is_in_safe_wait) {
  using Role = RemoteModule::Role;
  auto frame = frames.begin();
  const auto skip = [&](Role role) {
    const auto first = frame;
    frame = std::find_if(frame, frames.end(), [&](Role each) { return each != role; });
    return frame - first;
  };
  if ((skip(Role::libc) > 0) != is_in_safe_wait) return false;
  // Such as the hook on waitpid, from an earlier attach.
  if (is_in_safe_wait) skip(Role::probe);
  skip(Role::program);
  // Code that a JIT has made has no unwind tables. Whatever called it does not wait under malloc's lock.
  if (frame == frames.end()) return is_in_safe_wait;
  // The first thread begins in the executable's _start.
  return is_whole && skip(Role::libc) > 0 && skip(Role::program) <= 1 && frame == frames.end();
}

StackJudge::StackJudge(pid_t pid, const ProcFiles& files, const std::vector<RemoteModule>& modules)
    : root_(files.path("root")), modules_(modules), unwinder_(dwfl_begin(&kUnwinderCallbacks), dwfl_end) {
  dwfl_linux_proc_report(unwinder_.get(), pid);
  dwfl_report_end(unwinder_.get(), nullptr, nullptr);
  const auto set_root = [](Dwfl_Module*, void** data, const char*, Dwarf_Addr, void* root) -> int {
    *data = root;
    return DWARF_CB_OK;
  };
  dwfl_getmodules(unwinder_.get(), set_root, &root_, 0);
  dwfl_linux_proc_attach(unwinder_.get(), pid, true);
  for (const RemoteModule& module : modules) {
    if (module.role == RemoteModule::Role::libc)
      std::ranges::copy(module.chosen_variants(), std::back_inserter(string_functions_));
  }
}

/// They have no symbols, and no frame of their own, so one row of the unwind table covers each of them.
bool StackJudge::is_in_string_function(uint64_t address) const {
  Dwarf_Addr bias = 0, begin = 0, end = 0;
  Dwfl_Module* module = dwfl_addrmodule(unwinder_.get(), address);
  Dwarf_CFI* table = module ? dwfl_module_eh_cfi(module, &bias) : nullptr;
  Dwarf_Frame* row = nullptr;
  if (!table || dwarf_cfi_addrframe(table, address - bias, &row) != 0) return false;
  dwarf_frame_info(row, &begin, &end, nullptr);
  std::free(row);
  return std::ranges::any_of(string_functions_,
                             [&](uint64_t start) { return start - bias - begin < end - begin; });
}

bool StackJudge::is_safe(pid_t tid, bool is_in_safe_wait) const {
  std::vector<Dwarf_Addr> addresses;
  const auto add = [](Dwfl_Frame* frame, void* data) -> int {
    constexpr size_t kMaxFrames = 4096;
    auto& found = *static_cast<std::vector<Dwarf_Addr>*>(data);
    Dwarf_Addr address = 0;
    if (!dwfl_frame_pc(frame, &address, nullptr) || found.size() == kMaxFrames) return DWARF_CB_ABORT;
    found.push_back(address);
    return DWARF_CB_OK;
  };
  const bool is_whole = dwfl_getthread_frames(unwinder_.get(), tid, add, &addresses) == 0;
  std::vector<RemoteModule::Role> roles;
  for (const Dwarf_Addr address : addresses) {
    const auto module =
        std::ranges::find_if(modules_, [&](const auto& each) { return each.contains(address); });
    roles.push_back(module != modules_.end() ? module->role : RemoteModule::Role::program);
  }
  if (!roles.empty() && roles[0] == RemoteModule::Role::libc && is_in_string_function(addresses[0]))
    roles[0] = RemoteModule::Role::program;
  return is_safe_stack(roles, is_whole, is_in_safe_wait);
}

}  // namespace memtally::collect
