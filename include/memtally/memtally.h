/* The C API for recording: operations, phases, steps, pools, buffers, device events and counters. See
 * docs/library/c-api.md.
 *
 * Under `memtally run` every call reaches the capture. In the process, all but device events reach
 * default_profile(), default_buffer_log() and default_counters() of <memtally/instrument.hpp>. Any thread may
 * call anything, but no signal handler. A null text means "not known". With MEMTALLY_DISABLE defined, every
 * call is empty and needs no library to link. */
#ifndef MEMTALLY_MEMTALLY_H
#define MEMTALLY_MEMTALLY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An open operation or phase. Keep it in one place from its beginning to its end. */
typedef struct memtally_scope {
  uint64_t opaque[10]; /**< Not part of the API. All zero is a scope that has ended. */
} memtally_scope;

/** A buffer, or a view laid over one. Leave zero what you do not know. Everything is copied. */
typedef struct memtally_buffer_info {
  const char* name;      /**< Such as "layer1.weight". */
  const char* data_type; /**< The element type, such as "f32". */
  uint64_t length;       /**< The number of elements. */
  uint64_t bytes;        /**< The size. A view's is shown, but added to no total. */
  const int64_t* shape;  /**< `rank` extents. */
  size_t rank;           /**< 0 if the shape is not known, or for a scalar, whose `length` is 1. */
  uint64_t pool;         /**< The id of the pool that it lies in. */
  const char* device;    /**< Null for that of its pool or viewed buffer, else the host. */
  uint64_t view_of;      /**< Makes it a view, and one of the references, of this buffer. */
} memtally_buffer_info;

/** What happened on a device. docs/library/device-statistics.md lists the counters that each kind moves. */
typedef enum memtally_event_kind {
  MEMTALLY_EVENT_DEVICE_INIT,        /**< The driver started and a context was made. */
  MEMTALLY_EVENT_LIBRARY_INIT,       /**< Library handles were made, or kernels built. */
  MEMTALLY_EVENT_OPERATION,          /**< An operation ran on the device. */
  MEMTALLY_EVENT_ALLOCATION,         /**< The device's allocator gave a block. */
  MEMTALLY_EVENT_FAILED_ALLOCATION,  /**< It refused one. */
  MEMTALLY_EVENT_REUSE,              /**< A cached block served a request. */
  MEMTALLY_EVENT_REPLACE,            /**< A cached block was given up. Report its free too. */
  MEMTALLY_EVENT_FREE,               /**< A block went back to the device. */
  MEMTALLY_EVENT_ZERO_FILL,          /**< A block was zeroed. */
  MEMTALLY_EVENT_UPLOAD,             /**< A buffer was copied to the device. */
  MEMTALLY_EVENT_DOWNLOAD,           /**< One was fetched for a host read. */
  MEMTALLY_EVENT_DEVICE_COPY,        /**< A copy within or between devices. */
  MEMTALLY_EVENT_MAP,                /**< A range was mapped for the host. */
  MEMTALLY_EVENT_EVICTION,           /**< A buffer was evicted. Report each block's free too. */
  MEMTALLY_EVENT_FORCED_CACHE_CLEAR, /**< The cache was emptied to meet a request. */
  MEMTALLY_EVENT_FORCED_EVICT_ALL,   /**< Everything was evicted to meet one. */
  MEMTALLY_EVENT_SPARSE_TO_DENSE,    /**< A matrix was converted on the device. */
  MEMTALLY_EVENT_DENSE_TO_SPARSE,    /**< The reverse. */
  MEMTALLY_EVENT_SPARSE_FORMAT,      /**< A host matrix was rewritten as CSR. */
} memtally_event_kind;

/** One thing that happened on a device. Leave zero what does not apply. */
typedef struct memtally_device_event {
  memtally_event_kind kind; /**< What happened. */
  uint64_t time_ns;         /**< How long it took. */
  uint64_t bytes;           /**< How much device memory it concerned. */
  const char* operation;    /**< The operation that it was, or that asked for it. */
  uint64_t block;           /**< For an allocation and its free: the block's address or handle. */
  int shadow;               /**< A transfer comes from the shadow store; an eviction goes to it. */
  int converted;            /**< An upload narrows to 32 bits; a download or eviction widens to 64. */
  int by_size;              /**< An eviction's victim was chosen for its size. */
  uint64_t copy_time_ns;    /**< The part of an eviction's time that was spent copying. */
} memtally_device_event;

/** A counter to register. The category and the units use only A-Z a-z 0-9 and _, the rest printable ASCII. */
typedef struct memtally_counter_info {
  const char* category;    /**< Required. It is registered if it is new. */
  const char* name;        /**< Required. */
  const char* description; /**< By default the name. */
  const char* units;       /**< Such as "bytes". */
  int is_absolute;         /**< Not zero for a level, zero for a running total. */
  double multiplier;       /**< The shown value is the raw one times this. 0 stands for 1. */
} memtally_counter_info;

/** A counter's handle. It lasts as long as the process. */
typedef struct memtally_counter memtally_counter;

#ifndef MEMTALLY_DISABLE

/** Not zero if the program runs under `memtally run`. */
int memtally_is_recorded(void);

/** Begins an operation. `category` is your own class of operations, such as "BLAS". The texts are not copied:
 * they must last until the scope ends. */
void memtally_operation_begin(memtally_scope* scope, const char* name, const char* category);
/** The same for a stretch of the program that holds operations, such as "backward". */
void memtally_phase_begin(memtally_scope* scope, const char* name);
/** Ends either, in any order and on any thread. Ending it again does nothing. */
void memtally_scope_end(memtally_scope* scope);
/** One iteration of the main loop is over. */
void memtally_step(void);

/** Declares a pool or arena that reserves `bytes`, on the host if `device` is null. Returns its id. */
uint64_t memtally_pool_create(const char* name, uint64_t bytes, const char* device);
/** Ends a pool, and the buffers that are still in it. Id 0 is ignored, here and below. */
void memtally_pool_destroy(uint64_t pool);

/** Declares a buffer or a view. Returns its id, or 0 if `info` is null. */
uint64_t memtally_buffer_create(const memtally_buffer_info* info);
/** Ends a buffer or a view. */
void memtally_buffer_destroy(uint64_t buffer);
/** The array `holder` now shares the buffer. */
void memtally_buffer_add_reference(uint64_t buffer, uint64_t holder);
/** It no longer does. */
void memtally_buffer_remove_reference(uint64_t buffer, uint64_t holder);

/** Reports an event on the device with this name and API, such as "gpu0" and "cuda". Returns null, or the
 * rule that the event breaks, and then it counts for nothing. */
const char* memtally_device_record(const char* device, const char* api, const memtally_device_event* event);

/** Registers a counter that starts at 0, or finds the one of that category, name and kind. Returns null if
 * `info` breaks a rule. */
memtally_counter* memtally_counter_register(const memtally_counter_info* info);
/** Why this thread's last memtally_counter_register returned null, or "" if it did not. */
const char* memtally_counter_error(void);
/** Adds to a counter without waiting for other threads. A null counter is ignored, here and below. */
void memtally_counter_add(memtally_counter* counter, int64_t amount);
/** Replaces its value. */
void memtally_counter_set(memtally_counter* counter, int64_t value);
/** Its raw value, or 0. */
int64_t memtally_counter_read(const memtally_counter* counter);

#else

/* clang-format off */
static inline int memtally_is_recorded(void) { return 0; }
static inline void memtally_operation_begin(memtally_scope* s, const char* n, const char* c) { (void)s, (void)n, (void)c; }
static inline void memtally_phase_begin(memtally_scope* s, const char* n) { (void)s, (void)n; }
static inline void memtally_scope_end(memtally_scope* s) { (void)s; }
static inline void memtally_step(void) {}
static inline uint64_t memtally_pool_create(const char* n, uint64_t b, const char* d) { return (void)n, (void)b, (void)d, 0; }
static inline void memtally_pool_destroy(uint64_t p) { (void)p; }
static inline uint64_t memtally_buffer_create(const memtally_buffer_info* i) { return (void)i, 0; }
static inline void memtally_buffer_destroy(uint64_t b) { (void)b; }
static inline void memtally_buffer_add_reference(uint64_t b, uint64_t h) { (void)b, (void)h; }
static inline void memtally_buffer_remove_reference(uint64_t b, uint64_t h) { (void)b, (void)h; }
static inline const char* memtally_device_record(const char* d, const char* a, const memtally_device_event* e) { return (void)d, (void)a, (void)e, (const char*)0; }
/* Not null, so that the caller's check for an error passes. */
static inline memtally_counter* memtally_counter_register(const memtally_counter_info* i) { static char any; return (void)i, (memtally_counter*)&any; }
static inline const char* memtally_counter_error(void) { return ""; }
static inline void memtally_counter_add(memtally_counter* c, int64_t a) { (void)c, (void)a; }
static inline void memtally_counter_set(memtally_counter* c, int64_t v) { (void)c, (void)v; }
static inline int64_t memtally_counter_read(const memtally_counter* c) { return (void)c, 0; }
/* clang-format on */

#endif

#ifdef __cplusplus
}
#endif

#endif
