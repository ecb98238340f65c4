/* Calls back from a frame whose name and size are chosen when it is compiled. */
__attribute__((noinline)) static int INNER(void (*callback)(void)) {
  volatile char frame[FRAME_BYTES];
  frame[0] = 1;
  callback();
  return frame[0];
}

int plugin_entry(void (*callback)(void)) { return INNER(callback) + 1; }
