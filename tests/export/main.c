/* Calls the export `model`. The arguments are the counts of calls, inputs and outputs, the bytes of
   each array, and the named sizes. It reads the inputs, and writes a status and the outputs. */

#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "call.h"
#include "model.h"

/* Full of rubbish, and with nothing readable after it. */
static void* host_memory(size_t bytes) {
  const size_t guard = 65536;
  const size_t room = (bytes + guard - 1) / guard * guard;
  char* start = mmap(NULL, room + guard, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start + room, guard, PROT_NONE);
  return memset(start + room - bytes, 0xff, bytes);
}

#ifdef FOR_CUDA
#include <cublas_v2.h>
#include <cuda.h>

static model_module module;
static cublasHandle_t blas;
#define LAST_ARGUMENTS &module, NULL, blas
#define STATE_ARGUMENTS , &module, NULL

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "a call failed with %d\n", status);
  exit(1);
}

static void start(void) {
  static char image[1 << 24];
  CUcontext context;
  check(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context));
  check(fread(image, 1, sizeof image - 1, fopen("model.ptx", "rb")) == 0);
  check(model_load(&module, image));
  if (model_uses_cublas) check(cublasCreate(&blas));
}

static void* placed(void* host, size_t bytes) {
  CUdeviceptr address = 0;
  if (bytes > 0) check(cuMemAlloc(&address, bytes) || cuMemcpyHtoDAsync(address, host, bytes, NULL));
  return (void*)address;
}

static void* fetched(void* array, size_t bytes) {
  void* host = host_memory(bytes);
  if (bytes > 0) check(cuMemcpyDtoHAsync(host, (CUdeviceptr)array, bytes, NULL));
  check(cuStreamSynchronize(NULL));
  return host;
}
#else
struct part {
  void (*work)(void*, int64_t);
  void* job;
  int64_t number;
  pthread_t thread;
};

static void* run_part(void* given) {
  struct part* part = given;
  part->work(part->job, part->number);
  return NULL;
}

static void parallel_for(void* context, void (*work)(void*, int64_t), void* job, int64_t count) {
  struct part* parts = context;
  if (count > WORKERS) abort();
  for (int64_t i = 0; i < count; ++i) {
    parts[i] = (struct part){.work = work, .job = job, .number = i};
    pthread_create(&parts[i].thread, NULL, run_part, &parts[i]);
  }
  for (int64_t i = 0; i < count; ++i) pthread_join(parts[i].thread, NULL);
}

static struct part parts[WORKERS];
static const model_threads threads = {WORKERS, parallel_for, parts};
#define LAST_ARGUMENTS WORKERS > 1 ? &threads : NULL
#define STATE_ARGUMENTS
#define start()
#define placed(host, bytes) (host)
#define fetched(array, bytes) (array)
#endif

int main(int count, char** words) {
  int64_t numbers[200] = {0};
  void* arrays[100];
  for (int i = 1; i < count; ++i) numbers[i - 1] = atoll(words[i]);
  const int64_t inputs = numbers[1], all = inputs + numbers[2], *bytes = numbers + 3, *sizes = bytes + all;
  (void)sizes;
  start();
  for (int64_t i = 0; i < all; ++i) {
    void* host = host_memory(bytes[i]);
    if (i < inputs && bytes[i] > 0 && fread(host, bytes[i], 1, stdin) != 1) return 1;
    arrays[i] = placed(host, bytes[i]);
  }
  const size_t room = model_workspace_bytes(SIZES);
  void* workspace = placed(host_memory(room), room);
  int status = 0;
#if HAS_STATE
  model_state* state = placed(host_memory(sizeof(model_state)), sizeof(model_state));
  status = model_init_state(state STATE_ARGUMENTS);
#endif
  for (int seed = 1; status == 0 && seed <= numbers[0]; ++seed) status = model(ARGUMENTS workspace, LAST_ARGUMENTS);
  fputs(model_error(status), stderr);
  putchar(status > 100 ? 100 : status);
  for (int64_t i = inputs; i < all; ++i) fwrite(fetched(arrays[i], bytes[i]), 1, bytes[i], stdout);
  return 0;
}
