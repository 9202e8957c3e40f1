/* Streams, graphs and events. Nothing runs until something waits for it. */
#include "shim.h"

#include <stdlib.h>
#include <string.h>

struct CUstream_st {
    int device;
};

struct CUevent_st {
    int device;
    cudaStream_t stream;
    uint64_t number; /* of the last task before it */
};

/* A copy, a fill if it has no source, or a launch if it has blocks. */
typedef struct task {
    cudaStream_t stream;
    uint64_t number;
    void *to;
    const void *from;
    size_t size;
    int byte;
    shim_kernel kernel;
} task;

enum { MOST_TASKS = 256 };
static task tasks[MOST_TASKS];
static size_t task_count;
static uint64_t last_number;

struct CUgraph_st {
    size_t count;
    task tasks[8];
};

static struct CUgraph_st captured;
static bool capture_is_spoiled;

bool shim_breaks_capture(void) {
    if (!shim.capturing) return false;
    capture_is_spoiled = true;
    return shim_fail(cudaErrorStreamCaptureUnsupported);
}

static void run_task(size_t index) {
    task work = tasks[index];
    memmove(&tasks[index], &tasks[index + 1], (--task_count - index) * sizeof work);
    shim_expose_device_memory(true);
    if (work.kernel.blocks) shim_run_grid(&work.kernel);
    if (work.from) memcpy(work.to, work.from, work.size);
    if (work.to && !work.from) memset(work.to, work.byte, work.size);
    shim_expose_device_memory(false);
}

/* Runs the stream's first task, if there is one up to this number. */
static bool advance(cudaStream_t stream, uint64_t number) {
    for (size_t i = 0; i < task_count && tasks[i].number <= number; i++) {
        if (tasks[i].stream != stream) continue;
        run_task(i);
        return true;
    }
    return false;
}

static cudaError_t wait_for(cudaStream_t stream, uint64_t number) {
    shim_current_device();
    if (shim_breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    shim.waits += advance(stream, number);
    while (advance(stream, number)) continue;
    return cudaSuccess;
}

void shim_wait_for_device(void) {
    shim.waits++;
    while (task_count) run_task(0);
}

cudaError_t cudaDeviceSynchronize(void) {
    shim_current_device();
    if (shim_breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    shim_wait_for_device();
    return cudaSuccess;
}

static bool is_foreign(cudaStream_t stream) {
    return stream && stream->device != shim_current_device();
}

static cudaError_t push(task work) {
    if (shim_should_fail()) return shim_fail(cudaErrorLaunchFailure);
    if (is_foreign(work.stream)) return shim_fail(cudaErrorInvalidResourceHandle);
    if (work.stream && work.stream == shim.capturing) {
        if (captured.count == sizeof captured.tasks / sizeof work) abort();
        captured.tasks[captured.count++] = work;
        return cudaSuccess;
    }
    if (task_count == MOST_TASKS) shim_wait_for_device();
    work.number = ++last_number;
    tasks[task_count++] = work;
    return cudaSuccess;
}

cudaError_t shim_launch(const shim_kernel *kernel, cudaStream_t stream) {
    if (kernel->blocks == 0) return shim_fail(cudaErrorInvalidValue);
    shim.launches++;
    shim.blocks += kernel->blocks;
    shim.last_launch_stream = stream;
    return push((task){.stream = stream, .kernel = *kernel});
}

static enum cudaMemoryType type_of(const void *address) {
    struct cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, address);
    return attributes.type;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (size == 0) return cudaSuccess;
    bool upward = kind == cudaMemcpyHostToDevice;
    enum cudaMemoryType host_type = type_of(upward ? from : to);
    if (type_of(upward ? to : from) != cudaMemoryTypeDevice || host_type == cudaMemoryTypeDevice) {
        return shim_fail(cudaErrorInvalidValue);
    }
    shim.bytes_copied += size;
    cudaError_t result = push((task){.stream = stream, .to = to, .from = from, .size = size});
    if (host_type != cudaMemoryTypeHost) wait_for(stream, last_number); /* it is not pinned */
    return result;
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, cudaStream_t stream) {
    if (type_of(to) != cudaMemoryTypeDevice) return shim_fail(cudaErrorInvalidValue);
    return push((task){.stream = stream, .to = to, .size = size, .byte = byte});
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    (void)flags;
    cudaStream_t made = shim_should_fail() ? NULL : malloc(sizeof *made);
    if (!made) return shim_fail(cudaErrorMemoryAllocation);
    made->device = shim_current_device();
    *stream = made;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    wait_for(stream, last_number);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_for(stream, last_number); }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    bool active = stream && stream == shim.capturing;
    *status = active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    (void)mode;
    if (!stream || shim.capturing) return shim_fail(cudaErrorStreamCaptureUnsupported);
    shim.capturing = stream;
    captured.count = 0;
    capture_is_spoiled = false;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    if (stream != shim.capturing) return shim_fail(cudaErrorInvalidValue);
    shim.capturing = NULL;
    if (capture_is_spoiled) return shim_fail(cudaErrorStreamCaptureInvalidated);
    return cudaGraphInstantiate(graph, &captured, 0);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *runnable, cudaGraph_t graph,
                                 unsigned long long flags) {
    (void)flags;
    *runnable = malloc(sizeof *graph);
    if (!*runnable) return shim_fail(cudaErrorMemoryAllocation);
    **runnable = *graph;
    return cudaSuccess;
}

/* Each launch has the very arguments that it was captured with. */
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < runnable->count && !result; i++) {
        task work = runnable->tasks[i];
        work.stream = stream;
        result = push(work);
    }
    return result;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    free(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    cudaEvent_t made = shim_should_fail() ? NULL : calloc(1, sizeof *made);
    if (!made) return shim_fail(cudaErrorMemoryAllocation);
    made->device = shim_current_device();
    *event = made;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (shim_should_fail()) return shim_fail(cudaErrorLaunchFailure);
    if (is_foreign(stream) || event->device != shim_current_device()) {
        return shim_fail(cudaErrorInvalidResourceHandle);
    }
    event->stream = stream;
    event->number = last_number;
    return cudaSuccess;
}

/* The shim has no clock: every task takes a second. */
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = 1000 * (float)(end->number - start->number);
    return cudaSuccess;
}

/* One task for each poll, so that a polling loop ends. */
cudaError_t cudaEventQuery(cudaEvent_t event) {
    shim_current_device();
    if (shim_breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    return advance(event->stream, event->number) ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    cudaError_t result = wait_for(event->stream, event->number);
    return shim_should_fail() ? shim_fail(cudaErrorLaunchFailure) : result;
}
