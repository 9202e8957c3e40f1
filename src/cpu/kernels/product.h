/* The kernels of a matrix product. Both wait on memory, so they ask for it well ahead. */
enum { BYTES_AHEAD = 4096 };

/* Into the second cache, which can wait for more lines at once than the first. */
static inline void fetch_later(const void *address) { __builtin_prefetch(address, 0, 2); }

SPECIALISED void add_products(const unsigned char *weights, tokdraw_dtype dtype, const float *state,
                              vf sums[TKD_BLOCK / LANES]) {
    UNROLLED for (size_t i = 0; i < TKD_BLOCK / LANES; i++) {
        sums[i] += load_logits(weights, dtype, i * LANES) * vf_load(state + i * LANES);
    }
}

SPECIALISED float dot_row(const unsigned char *row, const unsigned char *later_row,
                          tokdraw_dtype dtype, size_t width, const float *state) {
    size_t size = tkd_dtype_size(dtype), done = 0;
    vf sums[TKD_BLOCK / LANES];
    UNROLLED for (size_t i = 0; i < TKD_BLOCK / LANES; i++) sums[i] = vf_splat(0);
    for (; done + TKD_BLOCK <= width; done += TKD_BLOCK) {
        UNROLLED for (size_t line = 0; line < TKD_BLOCK * size; line += 64) {
            fetch_later(later_row + done * size + line);
        }
        add_products(row + done * size, dtype, state + done, sums);
    }
    if (done < width) {
        unsigned char padded[TKD_BLOCK * sizeof(float)] = {0};
        memcpy(padded, row + done * size, (width - done) * size);
        add_products(padded, dtype, state + done, sums);
    }
    UNROLLED for (size_t half = TKD_BLOCK / LANES / 2; half > 0; half /= 2) {
        UNROLLED for (size_t i = 0; i < half; i++) sums[i] += sums[i + half];
    }
    float lanes[LANES];
    vf_store(lanes, sums[0]);
    UNROLLED for (size_t half = LANES / 2; half > 0; half /= 2) {
        UNROLLED for (size_t i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

SPECIALISED void multiply_as(const tkd_matrix *matrix, tokdraw_dtype dtype, const float *state,
                             const uint32_t *tokens, size_t count, float *logits) {
    size_t ahead = 1 + BYTES_AHEAD / (matrix->width * tkd_dtype_size(dtype));
    for (size_t i = 0; i < count; i++) {
        size_t token = tokens[i], later = tokens[i + ahead < count ? i + ahead : i];
        float sum =
            dot_row(matrix->weights + token * matrix->row_stride,
                    matrix->weights + later * matrix->row_stride, dtype, matrix->width, state);
        logits[token] = matrix->bias ? sum + tkd_read_logit(matrix->bias, dtype, token) : sum;
    }
}

static void multiply(const tkd_matrix *matrix, const float *state, const uint32_t *tokens,
                     size_t count, float *logits) {
    if (matrix->dtype == TOKDRAW_F32) {
        multiply_as(matrix, TOKDRAW_F32, state, tokens, count, logits);
    } else if (matrix->dtype == TOKDRAW_F16) {
        multiply_as(matrix, TOKDRAW_F16, state, tokens, count, logits);
    } else {
        multiply_as(matrix, TOKDRAW_BF16, state, tokens, count, logits);
    }
}

#if LANES > 1
/* Adds a block's codes times its factors, for the LANES tokens from `lane` on. */
SPECIALISED vi add_block(vi sums, const tkd_tile_block *block, size_t lane,
                         const uint32_t factors[TKD_BLOCK / 4]) {
    vi planes[TKD_PLANES], codes[TKD_BLOCK / 4];
    UNROLLED for (size_t i = 0; i < TKD_PLANES; i++) {
        planes[i] = vf_bits(vf_load(block->planes[i] + lane));
        codes[i] = planes[i] & 0x1F1F1F1Fu;
    }
    codes[5] = (planes[0] >> 5 & 0x07070707u) | (planes[3] >> 2 & 0x18181818u);
    codes[6] = (planes[1] >> 5 & 0x07070707u) | (planes[4] >> 2 & 0x18181818u);
    codes[7] = (planes[2] >> 5 & 0x07070707u) | (planes[3] >> 4 & 0x08080808u) |
               (planes[4] >> 3 & 0x10101010u);
    return sums + vi_dot_bytes(codes, factors) + vi_dot_bytes(codes + 4, factors + 4);
}

static void bound_logits(const unsigned char *tiles, size_t count, const tkd_query *query,
                         float *bounds) {
    size_t bytes = tkd_tile_bytes(query->blocks), ahead = 1 + BYTES_AHEAD / bytes;
    for (size_t index = 0; index < count; index++) {
        const tkd_tile *tile = (const void *)(tiles + index * bytes);
        const tkd_tile *later =
            index + ahead < count ? (const void *)(tiles + (index + ahead) * bytes) : tile;
        fetch_later(later->steps);
        fetch_later(later->errors);
        fetch_later(later->biases);
        vi sums[TKD_TILE / LANES];
        UNROLLED for (size_t i = 0; i < TKD_TILE / LANES; i++) sums[i] = (vi){0} + query->start;
        for (size_t block = 0; block < query->blocks; block++) {
            UNROLLED for (size_t i = 0; i < TKD_PLANES; i++) {
                fetch_later(later->blocks[block].planes[i]);
            }
            uint32_t factors[TKD_BLOCK / 4];
            memcpy(factors, query->factors + block * TKD_BLOCK, sizeof factors);
            UNROLLED for (size_t i = 0; i < TKD_TILE / LANES; i++) {
                sums[i] = add_block(sums[i], &tile->blocks[block], i * LANES, factors);
            }
        }
        UNROLLED for (size_t lane = 0; lane < TKD_TILE; lane += LANES) {
            vf in_steps = vf_from_integers(sums[lane / LANES]) * query->unit + query->per_step;
            vf dot = vf_load(tile->steps + lane) * in_steps +
                     vf_load(tile->errors + lane) * query->per_error + query->common;
            vf_store(bounds + index * TKD_TILE + lane, dot + vf_load(tile->biases + lane));
        }
    }
}
#endif
