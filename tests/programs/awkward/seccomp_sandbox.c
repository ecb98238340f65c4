// what: Confines itself, as OpenSSH does, to the system calls that glibc's malloc, stdio and exit need. Any other kills it.
//       Recording may stop there, if the capture says so.
// build: -O2 -g {src} -o {out}
// exit: 0
// expect: leaked main;site_before 4000
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#define ALLOW(n) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##n, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
void* volatile kept;
__attribute__((noinline, noipa)) void site_before(void) { kept = malloc(4000); }

int main(void) {
  site_before();
  struct sock_filter f[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                            ALLOW(read),
                            ALLOW(write),
                            ALLOW(brk),
                            ALLOW(mmap),
                            ALLOW(munmap),
                            ALLOW(mremap),
                            ALLOW(mprotect),
                            ALLOW(madvise),
                            ALLOW(futex),
                            ALLOW(getrandom),
                            ALLOW(fstat),
                            ALLOW(newfstatat),
                            ALLOW(ioctl),
                            ALLOW(exit_group),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  struct sock_fprog p = {sizeof f / sizeof *f, f};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &p)) return 9;
  for (int i = 0; i < 1000; i++) {
    void* volatile b = malloc(100);
    free(b);
  }
  puts("ok");
}
