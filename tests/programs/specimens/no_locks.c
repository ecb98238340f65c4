// Preloaded, this imitates a file system without locks. They fail with ENOLCK, as on NFS without lockd, or if
// LOCK_ERROR is ENOSYS with that, as on Lustre mounted with noflock.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fcntl(int descriptor, int command, ...) {
  if (command == F_GETLK || command == F_SETLK || command == F_SETLKW || command == F_OFD_GETLK ||
      command == F_OFD_SETLK || command == F_OFD_SETLKW) {
    const char* error = getenv("LOCK_ERROR");
    errno = error && strcmp(error, "ENOSYS") == 0 ? ENOSYS : ENOLCK;
    return -1;
  }
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return (int)syscall(SYS_fcntl, descriptor, command, argument);
}

int fcntl64(int descriptor, int command, ...) __attribute__((alias("fcntl")));
