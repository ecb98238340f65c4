// Goroutines that call C, on Go's own stacks and under its preemption signals.
package main

// #include <stdlib.h>
// __attribute__((noinline)) long site_block(long bytes) {
//   void* volatile block = malloc(bytes);
//   free(block);
//   return bytes;
// }
import "C"

func main() {
	totals := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func() {
			total := 0
			for i := 0; i < 5000; i++ {
				total += int(C.site_block(100)) + len(make([]byte, i))
			}
			totals <- total
		}()
	}
	for worker := 0; worker < 8; worker++ {
		println(<-totals)
	}
}
