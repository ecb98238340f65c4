// what: nothing is lost. The only pointers lie in the kernel, just before a block and just after one.
// build: gcc -O1 -g {src} -o {out}
// holder: g_from_one 7..9
// holder: g_top 7..9
// unheld: lost 0..0.1
// says: the data of an epoll set
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

double* volatile g_from_one;
char* volatile g_top;

int main(void) {
  g_from_one = (double*)calloc(1 << 20, sizeof(double)) - 1;
  g_top = (char*)calloc(1, 8 << 20) + (8 << 20);
  const int events = epoll_create1(0);
  for (int i = 0; i < 40; ++i)
    epoll_ctl(events, EPOLL_CTL_ADD, eventfd(0, 0), &(struct epoll_event){EPOLLIN, {calloc(1, 1 << 20)}});
  return sleep(1);
}
