/* The kernel. Several blocks may share the scan of a row; the last of them to finish samples it. Of
 * a slot's rows, the last to be sampled accepts the tokens. */
#include "cuda/kernel/draw.cuh"
#include "cuda/kernel/slot.cuh"

__shared__ tkd_request tkd_block_request;
__shared__ tkd_band tkd_block_band;

/* The functions that begin a row return true in the block that is to sample it. */
TKD_OUTLINE bool tkd_begin_batch_row(const tkd_launch &launch) {
    uint32_t row = blockIdx.x / launch.slices, slice = blockIdx.x % launch.slices;
    tkd_load_batch_row(&tkd_block_request, launch, row);
    return tkd_scan_and_arrive(&tkd_block_request, &launch.arrivals[row].slices, slice,
                               launch.slices);
}

TKD_OUTLINE void tkd_end_batch_row(const tkd_launch &launch) {
    if (threadIdx.x != 0) return;
    const tkd_request *request = &tkd_block_request;
    uint32_t row = blockIdx.x / launch.slices;
    launch.outcomes[row] = request->outcome;
    int32_t token = request->batch.no_draw ? -1 : request->outcome.token;
    if (launch.rows.tokens) launch.rows.tokens[row] = token;
}

TKD_OUTLINE bool tkd_begin_slot_row(const tkd_launch &launch) {
    tkd_request *request = &tkd_block_request;
    const tokdraw_cuda_rows &rows = launch.rows;
    uint32_t row = blockIdx.x / launch.slices, slice = blockIdx.x % launch.slices;
    uint32_t number = (uint32_t)rows.slots[row];
    if (number >= launch.slot_count) return false;
    tkd_slot *slot = tkd_slot_at(launch, number);
    tkd_fetch_job(&request->slot, slot);
    if (request->slot.state == TKD_SLOT_EMPTY) return false;
    tkd_slot_rows own = tkd_find_rows(rows.slots, (uint32_t)rows.count, row, rows.drafts);
    bool in_turn = own.count > 1 && request->job.plan.draw != TKD_DRAW_PLAIN;
    if (in_turn && (row != own.first || slice > 0)) return false;
    if (threadIdx.x == 0) tkd_stepping = {slot, own, row, request->slot.count, in_turn};
    tkd_load_slot_row(request, launch);
    return tkd_scan_and_arrive(request, &launch.arrivals[row].slices, slice,
                               in_turn ? 1 : launch.slices);
}

/* Returns true if it has begun the slot's next row. */
TKD_OUTLINE bool tkd_end_slot_row(const tkd_launch &launch) {
    tkd_request *request = &tkd_block_request;
    const auto &at = tkd_stepping;
    tkd_pad_top(request, launch.rows.top_count);
    if (threadIdx.x == 0 && at.rows.count > 1) launch.outcomes[at.row] = request->outcome;
    if (at.in_turn && at.row + 1 < at.rows.first + at.rows.count) {
        tkd_block_update([] { tkd_stepping.row++; });
        tkd_fetch_job(&request->slot, at.slot);
        tkd_load_slot_row(request, launch);
        return tkd_scan_and_arrive(request, NULL, 0, 1);
    }
    uint32_t blocks = at.in_turn ? 1 : at.rows.count;
    bool is_last = tkd_block_arrive(&launch.arrivals[at.rows.first].rows, blocks, false);
    if (is_last && threadIdx.x == 0) tkd_accept_rows(request, launch);
    return false;
}

/* Called, so that the kernel holds no register while a row is sampled. */
TKD_OUTLINE bool tkd_end_row(const tkd_launch &launch) {
    if (launch.rows.slots) return tkd_end_slot_row(launch);
    tkd_end_batch_row(launch);
    return false;
}

static __global__ void __launch_bounds__(TKD_THREADS, TKD_BLOCKS_PER_PROCESSOR)
    tokdraw_kernel(const __grid_constant__ tkd_launch launch) {
    if (!(launch.rows.slots ? tkd_begin_slot_row(launch) : tkd_begin_batch_row(launch))) return;
    do {
        tkd_sample_row(&tkd_block_band, &tkd_block_request);
    } while (tkd_end_row(launch));
}

cudaError_t tkd_launch_kernel(tkd_launch launch, cudaStream_t stream) {
    void *arguments[] = {&launch};
    return cudaLaunchKernel(tokdraw_kernel, dim3((uint32_t)launch.rows.count * launch.slices),
                            dim3(TKD_THREADS), arguments, 0, stream);
}
