/* Sequences that live on the device. */
#include "base/error.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/sized.h"
#include "cuda/context.h"
#include "rules/dtype.h"
#include "sequence/rule.h"

#include <stdlib.h>

enum { USUAL_LIST_BYTES = 1 << 16, MOST_LIST_BYTES = 1 << 30, SLOT_ALIGNMENT = 256 };

/* ---- Reserving ------------------------------------------------------------------------------- */

void tkd_slots_release(tkd_slots *slots) {
    for (size_t i = 0; slots->staged && i < slots->capacity.slots; i++) {
        if (slots->staged[i]) (void)cudaEventDestroy(slots->staged[i]);
    }
    free((void *)slots->staged);
    tkd_area_release(&slots->area);
    tokdraw_vocab_free(slots->vocab);
    *slots = (tkd_slots){0};
}

static tokdraw_status read_capacity(tokdraw_cuda_capacity *own, const tokdraw_cuda_capacity *given,
                                    tokdraw_error *error) {
    if (!given || given->size < TKD_END_OF(tokdraw_cuda_capacity, list_bytes)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the capacity is NULL or too small: start from TOKDRAW_CUDA_CAPACITY_INIT");
    }
    tkd_read_sized(own, sizeof *own, given, given->size);
    if (!own->vocab || own->slots == 0) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the capacity needs a vocabulary and a slot");
    }
    if (own->rows == 0) own->rows = own->slots;
    if (own->list_bytes == 0) own->list_bytes = USUAL_LIST_BYTES;
    if (own->slots <= TKD_MAX_BATCH && own->rows <= TKD_MAX_BATCH &&
        own->history <= TKD_MAX_HISTORY && own->list_bytes <= MOST_LIST_BYTES) {
        return TOKDRAW_OK;
    }
    return TKD_FAIL(
        error, TOKDRAW_LIMIT,
        "the capacity is limited to %d slots and rows, a history of %d and %d list_bytes",
        TKD_MAX_BATCH, TKD_MAX_HISTORY, MOST_LIST_BYTES);
}

/* Lays the area out, with its twin as it should start. */
static cudaError_t lay_out_slots(tkd_slots *slots) {
    const tokdraw_cuda_capacity *capacity = &slots->capacity;
    const tokdraw_vocab *vocab = slots->vocab;
    size_t size = (size_t)vocab->size, allowed_bytes = size / 8 + sizeof(uint64_t);
    size_t bytes = sizeof(tkd_slot) + allowed_bytes + capacity->list_bytes +
                   capacity->history * sizeof(int32_t);
    bytes = (bytes + SLOT_ALIGNMENT - 1) / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
    size_t offset_bytes = vocab->offsets ? (size + 1) * sizeof *vocab->offsets : 0;
    size_t text_bytes = vocab->offsets ? vocab->offsets[size] : 0;

    tkd_area *area = &slots->area;
    area->has_twin = true;
    tkd_area_claim(area, capacity->slots * bytes);
    tkd_offset outcomes = tkd_area_claim(area, capacity->rows * sizeof(tkd_outcome));
    tkd_offset arrivals = tkd_area_claim(area, capacity->rows * sizeof(tkd_arrivals));
    tkd_offset offsets = tkd_area_claim(area, offset_bytes);
    tkd_offset texts = tkd_area_claim(area, text_bytes);
    cudaError_t result = tkd_area_fit(area);
    if (result) return result;

    memset(area->host, 0, area->used);
    if (offset_bytes) memcpy(area->host + offsets, vocab->offsets, offset_bytes);
    if (text_bytes) memcpy(area->host + texts, vocab->bytes, text_bytes);
    slots->launch =
        (tkd_launch){.input = area->device,
                     .outcomes = (tkd_outcome *)(area->device + outcomes),
                     .arrivals = (tkd_arrivals *)(area->device + arrivals),
                     .slot_count = (uint32_t)capacity->slots,
                     .slot_bytes = bytes,
                     .texts = {(const size_t *)(area->device + offsets), area->device + texts}};
    return cudaSuccess;
}

static cudaError_t make_slots(tokdraw_cuda *cuda) {
    tkd_slots *slots = &cuda->slots;
    slots->staged = (cudaEvent_t *)calloc(slots->capacity.slots, sizeof(cudaEvent_t));
    if (!slots->staged || !tkd_chain_ends_reserve(&cuda->chain_ends, slots->vocab->size)) {
        return cudaErrorMemoryAllocation;
    }
    cudaError_t result = lay_out_slots(slots);
    for (size_t i = 0; !result && i < slots->capacity.slots; i++) {
        result = cudaEventCreateWithFlags(&slots->staged[i], cudaEventDisableTiming);
    }
    if (result) return result;

    /* Batches share the scratch. If one outgrows it, this stays where it is, for the graphs. */
    cuda->scratch.used =
        slots->capacity.rows * tkd_scratch_before(TKD_PART_END, slots->vocab->size);
    result = tkd_area_fit(&cuda->scratch);
    slots->launch.scratch = cuda->scratch.device;
    const tkd_area *area = &slots->area;
    if (!result) {
        result =
            cudaMemcpyAsync(area->device, area->host, area->used, cudaMemcpyHostToDevice, NULL);
    }
    return result ? result : cudaStreamSynchronize(NULL);
}

static tokdraw_status reserve_slots(tokdraw_cuda *cuda, const tokdraw_cuda_capacity *given,
                                    tokdraw_error *error) {
    if (cuda->slots.vocab) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "this CUDA context has its slots already");
    }
    tokdraw_cuda_capacity capacity;
    tokdraw_status status = read_capacity(&capacity, given, error);
    if (status) return status;
    cuda->slots.capacity = capacity;
    cuda->slots.vocab = tkd_vocab_retain(capacity.vocab);
    status = tkd_cuda_status(make_slots(cuda), "reserve the slots", error);
    if (status) tkd_slots_release(&cuda->slots);
    return status;
}

tokdraw_status tokdraw_cuda_reserve(tokdraw_cuda *cuda, const tokdraw_cuda_capacity *capacity,
                                    tokdraw_error *error) {
    tokdraw_status status = tkd_cuda_enter(cuda, error);
    if (status) return status;
    status = reserve_slots(cuda, capacity, error);
    tkd_device_leave(&cuda->device);
    return status;
}

static tokdraw_status enter_slots(const tokdraw_cuda *cuda, tokdraw_error *error) {
    if (!cuda || cuda->slots.vocab) return tkd_cuda_enter(cuda, error);
    return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                    "there are no slots: call tokdraw_cuda_reserve first");
}

/* ---- Admitting ------------------------------------------------------------------------------- */

static tokdraw_status check_admission(const tkd_slots *slots, const tokdraw_sequence *sequence,
                                      tokdraw_error *error) {
    const char *objection = tkd_plan_objection(tkd_sequence_plan(sequence));
    if (objection)
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER, "%s cannot run on the GPU", objection);
    objection = tkd_slot_objection(sequence);
    if (objection) {
        return TKD_FAIL(error, TOKDRAW_BAD_PARAMETER,
                        "%s cannot run in a slot on the GPU; sample this sequence in a batch",
                        objection);
    }
    const tokdraw_vocab *vocab = sequence->sampler->vocab;
    tkd_packer measured = {.used = sizeof(tkd_slot)};
    tkd_slot slot = tkd_pack_slot(&measured, sequence);
    if (vocab->size != slots->vocab->size || (slot.dry.breakers.count && vocab != slots->vocab)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the sequence has another vocabulary than the slots were reserved for");
    }
    size_t history = slots->capacity.history;
    if (slot.history && sequence->count >= history) {
        return TKD_FAIL(error, TOKDRAW_LIMIT,
                        "the sequence has %zu tokens, which fill a slot's history of %zu",
                        sequence->count, history);
    }
    size_t needed = slot.history ? slot.history + history * sizeof(int32_t) : measured.used;
    if (needed <= slots->launch.slot_bytes) return TOKDRAW_OK;
    return TKD_FAIL(error, TOKDRAW_LIMIT,
                    "the sampler's lists do not fit in a slot: list_bytes is %zu bytes short",
                    needed - slots->launch.slot_bytes);
}

static cudaError_t stage_slot(tokdraw_cuda *cuda, size_t index, const tokdraw_sequence *sequence,
                              cudaStream_t stream) {
    const tkd_slots *slots = &cuda->slots;
    size_t start = index * slots->launch.slot_bytes;
    char *device = slots->area.device + start;
    if (!sequence) return cudaMemsetAsync(device, 0, sizeof(tkd_slot), stream);

    cudaError_t result = cudaEventSynchronize(slots->staged[index]);
    if (result) return result;
    tkd_packer packer = {slots->area.host + start, sizeof(tkd_slot), cuda->chain_ends.places};
    tkd_slot slot = tkd_pack_slot(&packer, sequence);
    slot.capacity = slot.history ? (uint32_t)slots->capacity.history : TKD_MAX_HISTORY;
    memcpy(packer.bytes, &slot, sizeof slot);
    result = cudaMemcpyAsync(device, packer.bytes, packer.used, cudaMemcpyHostToDevice, stream);
    if (!result) result = cudaEventRecord(slots->staged[index], stream);
    /* A copy that did get onto the stream must be over before the twin is written again. */
    if (result) (void)cudaStreamSynchronize(stream);
    return result;
}

tokdraw_status tokdraw_cuda_admit(tokdraw_cuda *cuda, size_t slot, const tokdraw_sequence *sequence,
                                  struct CUstream_st *stream, tokdraw_error *error) {
    tokdraw_status status = enter_slots(cuda, error);
    if (status) return status;
    tkd_float_mode host = tkd_float_mode_enter();
    if (slot >= cuda->slots.capacity.slots) {
        status = TKD_FAIL(error, TOKDRAW_BAD_INPUT, "there is no slot %zu: %zu were reserved", slot,
                          cuda->slots.capacity.slots);
    }
    if (!status) status = tkd_refuse_capture(stream, "start the slot again at each replay", error);
    if (!status && sequence) status = check_admission(&cuda->slots, sequence, error);
    if (!status) {
        status = tkd_cuda_status(stage_slot(cuda, slot, sequence, stream), "fill the slot", error);
    }
    tkd_float_mode_leave(host);
    tkd_device_leave(&cuda->device);
    return status;
}

/* ---- Stepping -------------------------------------------------------------------------------- */

/* Also fills in the row stride. */
static tokdraw_status check_shape(const tkd_slots *slots, tokdraw_cuda_rows *rows,
                                  tokdraw_error *error) {
    if (rows->count > slots->capacity.rows) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "the step has %zu rows, but %zu were reserved",
                        rows->count, slots->capacity.rows);
    }
    const char *fault = NULL;
    size_t packed = 0;
    if (!rows->logits || !rows->slots || (!rows->tokens && !rows->tokens64)) {
        fault = "needs logits, slots, and tokens or tokens64";
    } else if ((unsigned)rows->dtype > TOKDRAW_BF16) {
        fault = "needs a dtype of TOKDRAW_F32, TOKDRAW_F16 or TOKDRAW_BF16";
    } else if (rows->columns < (size_t)slots->vocab->size) {
        fault = "has fewer columns than the vocabulary has tokens";
    } else if (__builtin_mul_overflow(rows->columns, tkd_dtype_size(rows->dtype), &packed) ||
               (rows->row_stride && rows->row_stride < packed)) {
        fault = "has a row_stride, which counts bytes, that is shorter than a row";
    } else if ((rows->mask_words && !rows->masks) || (rows->top_count && !rows->top_logprobs)) {
        fault = "has a count for masks or top_logprobs that are NULL";
    }
    if (rows->row_stride == 0) rows->row_stride = packed;
    return fault ? TKD_FAIL(error, TOKDRAW_BAD_INPUT, "the step %s", fault) : TOKDRAW_OK;
}

static tokdraw_status check_addresses(const tkd_device *device, const tokdraw_cuda_rows *rows,
                                      tokdraw_error *error) {
    const struct {
        const void *address;
        size_t alignment;
        const char *name;
    } arrays[] = {{rows->logits, 1, "logits"},     {rows->slots, 4, "slots"},
                  {rows->drafts, 4, "drafts"},     {rows->positions, 8, "positions"},
                  {rows->masks, 4, "masks"},       {rows->tokens, 4, "tokens"},
                  {rows->tokens64, 8, "tokens64"}, {rows->statuses, 4, "statuses"},
                  {rows->logprobs, 4, "logprobs"}, {rows->top_logprobs, 4, "top_logprobs"},
                  {rows->adaptive, 8, "adaptive"}};
    tokdraw_status status = TOKDRAW_OK;
    for (size_t i = 0; !status && i < TKD_COUNT_OF(arrays); i++) {
        status =
            tkd_device_check(device, arrays[i].address, arrays[i].alignment, arrays[i].name, error);
    }
    return status;
}

static tokdraw_status launch_step(const tokdraw_cuda *cuda, const tokdraw_cuda_rows *rows,
                                  cudaStream_t stream, tokdraw_error *error) {
    if (!rows || rows->size < TKD_END_OF(tokdraw_cuda_rows, adaptive)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the rows are NULL or too small: start from TOKDRAW_CUDA_ROWS_INIT");
    }
    if (rows->count == 0) return TOKDRAW_OK;
    tkd_launch launch = cuda->slots.launch;
    tkd_read_sized(&launch.rows, sizeof launch.rows, rows, rows->size);
    tokdraw_status status = check_shape(&cuda->slots, &launch.rows, error);
    if (!status) status = check_addresses(&cuda->device, &launch.rows, error);
    if (status) return status;
    launch.slices = tkd_slices_for(&cuda->device, rows->count, cuda->slots.vocab->size);
    return tkd_cuda_status(tkd_launch_kernel(launch, stream), "launch the step", error);
}

tokdraw_status tokdraw_cuda_step(tokdraw_cuda *cuda, const tokdraw_cuda_rows *rows,
                                 struct CUstream_st *stream, tokdraw_error *error) {
    tokdraw_status status = enter_slots(cuda, error);
    if (status) return status;
    status = launch_step(cuda, rows, stream, error);
    tkd_device_leave(&cuda->device);
    return status;
}
