#include "params/vocab.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/sized.h"
#include "text/message.h"

#include <inttypes.h>
#include <stdlib.h>

static int compare_ids(const void *a, const void *b) {
    int32_t x = *(const int32_t *)a, y = *(const int32_t *)b;
    return (x > y) - (x < y);
}

tkd_id_set tkd_id_set_from(int32_t *ids, size_t count) {
    if (count > 1) qsort(ids, count, sizeof *ids, compare_ids);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!kept || ids[i] != ids[kept - 1]) ids[kept++] = ids[i];
    }
    return (tkd_id_set){ids, kept};
}

tokdraw_vocab *tkd_vocab_retain(const tokdraw_vocab *vocab) {
    tokdraw_vocab *shared = (tokdraw_vocab *)vocab; /* the count is all that ever changes */
    atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

static tokdraw_status copy_ids(const tokdraw_vocab *vocab, const char *field, const int32_t *ids,
                               size_t count, tkd_id_set *set, tokdraw_error *error) {
    if (!count) return TOKDRAW_OK;
    if (!ids)
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "%s is NULL, with a count of %zu", field, count);
    if (count > TKD_MAX_VOCAB) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "%s holds %zu ids; the limit is %d", field, count,
                        TKD_MAX_VOCAB);
    }
    for (size_t i = 0; i < count; i++) {
        if (ids[i] >= 0 && ids[i] < vocab->size) continue;
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "%s: token %" PRId32 " is outside the vocabulary; allowed: 0 to %" PRId32,
                        field, ids[i], vocab->size - 1);
    }
    int32_t *copy = malloc(count * sizeof *copy);
    if (!copy) return TKD_FAIL_MEMORY(error);
    *set = tkd_id_set_from(memcpy(copy, ids, count * sizeof *copy), count);
    return TOKDRAW_OK;
}

/* A NULL text is an empty one. */
static tokdraw_status measure_texts(const tokdraw_vocab_spec *spec, size_t *offsets,
                                    tokdraw_error *error) {
    offsets[0] = 0;
    for (size_t i = 0; i < spec->token_count; i++) {
        const char *text = spec->texts[i];
        size_t length = spec->text_lengths ? spec->text_lengths[i] : text ? strlen(text) : 0;
        if (!text && length) {
            return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "texts[%zu] is NULL, with a length of %zu", i,
                            length);
        }
        if (length > SIZE_MAX / 2 - offsets[i]) return TKD_FAIL_MEMORY(error);
        offsets[i + 1] = offsets[i] + length;
    }
    return TOKDRAW_OK;
}

static tokdraw_status copy_texts(tokdraw_vocab *vocab, const tokdraw_vocab_spec *spec,
                                 tokdraw_error *error) {
    vocab->offsets = malloc((spec->token_count + 1) * sizeof *vocab->offsets);
    if (!vocab->offsets) return TKD_FAIL_MEMORY(error);
    TKD_TRY(measure_texts(spec, vocab->offsets, error));
    vocab->bytes = malloc(vocab->offsets[spec->token_count] + 1);
    if (!vocab->bytes) return TKD_FAIL_MEMORY(error);

    size_t capacity = 0;
    tkd_id_set *newlines = &vocab->newline_ids;
    for (size_t i = 0; i < spec->token_count; i++) {
        size_t length = vocab->offsets[i + 1] - vocab->offsets[i];
        if (length) memcpy(vocab->bytes + vocab->offsets[i], spec->texts[i], length);
        if (length != 1 || spec->texts[i][0] != '\n') continue;
        if (!TKD_RESERVE(newlines->ids, capacity, newlines->count + 1))
            return TKD_FAIL_MEMORY(error);
        newlines->ids[newlines->count++] = (int32_t)i;
    }
    return TOKDRAW_OK;
}

static tokdraw_status read_spec(const tokdraw_vocab_spec *given, tokdraw_vocab_spec *spec,
                                tokdraw_error *error) {
    if (!given || given->size < TKD_END_OF(tokdraw_vocab_spec, text_lengths)) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT,
                        "the vocabulary's spec is %s; start from TOKDRAW_VOCAB_SPEC_INIT",
                        given ? "too small" : "NULL");
    }
    tkd_read_sized(spec, sizeof *spec, given, given->size);
    if (!spec->token_count) {
        return TKD_FAIL(error, TOKDRAW_BAD_INPUT, "a vocabulary needs at least one token");
    }
    if (spec->token_count > TKD_MAX_VOCAB) {
        return TKD_FAIL(error, TOKDRAW_LIMIT, "a vocabulary of %zu tokens is past the limit of %d",
                        spec->token_count, TKD_MAX_VOCAB);
    }
    return TOKDRAW_OK;
}

static tokdraw_status fill(tokdraw_vocab *vocab, const tokdraw_vocab_spec *spec,
                           tokdraw_error *error) {
    vocab->size = (int32_t)spec->token_count;
    vocab->drops_first_space = spec->drops_first_space;
    TKD_TRY(copy_ids(vocab, "end_ids", spec->end_ids, spec->end_count, &vocab->end_ids, error));
    TKD_TRY(copy_ids(vocab, "special_ids", spec->special_ids, spec->special_count,
                     &vocab->special_ids, error));
    if (spec->texts) TKD_TRY(copy_texts(vocab, spec, error));
    vocab->fingerprint = tkd_hash(spec->token_count, vocab->drops_first_space);
    for (size_t i = 0; i < vocab->special_ids.count; i++) {
        vocab->fingerprint = tkd_hash(vocab->fingerprint, (uint64_t)vocab->special_ids.ids[i]);
    }
    /* A sum, so that the tokens do not wait for each other. */
    for (int32_t token = 0; spec->texts && token < vocab->size; token++) {
        tkd_span text = tkd_token_text(vocab, token);
        vocab->fingerprint += tkd_hash_bytes((uint64_t)token << 32, text.bytes, text.length);
    }
    return TOKDRAW_OK;
}

tokdraw_vocab *tokdraw_vocab_new(const tokdraw_vocab_spec *spec, tokdraw_error *error) {
    tokdraw_vocab_spec own;
    if (read_spec(spec, &own, error)) return NULL;
    tokdraw_vocab *vocab = calloc(1, sizeof *vocab);
    if (!vocab) {
        (void)TKD_FAIL_MEMORY(error);
        return NULL;
    }
    atomic_init(&vocab->references, 1);
    if (!fill(vocab, &own, error)) return vocab;
    tokdraw_vocab_free(vocab);
    return NULL;
}

void tokdraw_vocab_free(tokdraw_vocab *vocab) {
    if (!vocab || atomic_fetch_sub_explicit(&vocab->references, 1, memory_order_acq_rel) > 1)
        return;
    free(vocab->end_ids.ids);
    free(vocab->special_ids.ids);
    free(vocab->newline_ids.ids);
    free(vocab->bytes);
    free(vocab->offsets);
    free(atomic_load(&vocab->sorted));
    free(vocab);
}

static int compare_entries(const void *left, const void *right) {
    const tkd_vocab_entry *a = left, *b = right;
    int order = memcmp(a->bytes, b->bytes, tkd_smaller(a->length, b->length));
    if (order == 0) order = (a->length > b->length) - (a->length < b->length);
    return order ? order : compare_ids(&a->token, &b->token);
}

bool tkd_sorted_vocab(const tokdraw_vocab *vocab, tkd_vocab_range *all) {
    tokdraw_vocab *shared = (tokdraw_vocab *)vocab;
    size_t count = (size_t)vocab->size;
    if (!atomic_load(&shared->sorted)) {
        tkd_vocab_entry *entries = malloc(count * sizeof *entries), *none = NULL;
        if (!entries) return false;
        for (int32_t token = 0; token < vocab->size; token++) {
            tkd_span text = tkd_token_text(vocab, token);
            entries[token] = (tkd_vocab_entry){text.bytes, (uint32_t)text.length, token};
        }
        qsort(entries, count, sizeof *entries, compare_entries);
        /* Another thread may have got there first. */
        if (!atomic_compare_exchange_strong(&shared->sorted, &none, entries)) free(entries);
    }
    *all = (tkd_vocab_range){atomic_load(&shared->sorted), count, 0};
    return true;
}

/* How many of a range have a next byte below `byte`, or none at all. */
static size_t count_below(tkd_vocab_range range, int byte) {
    size_t low = 0, high = range.count;
    while (low < high) {
        const tkd_vocab_entry *middle = &range.entries[low + (high - low) / 2];
        if (middle->length == range.depth || (unsigned char)middle->bytes[range.depth] < byte) {
            low = (size_t)(middle - range.entries) + 1;
        } else {
            high = (size_t)(middle - range.entries);
        }
    }
    return low;
}

tkd_vocab_range tkd_tokens_beginning(tkd_vocab_range range, tkd_span bytes) {
    for (size_t i = 0; i < bytes.length && range.count; i++) {
        size_t first = count_below(range, (unsigned char)bytes.bytes[i]);
        size_t end = count_below(range, (unsigned char)bytes.bytes[i] + 1);
        range = (tkd_vocab_range){range.entries + first, end - first, range.depth + 1};
    }
    return range;
}

bool tkd_vocabs_equal(const tokdraw_vocab *a, const tokdraw_vocab *b) {
    if (a == b) return true;
    if (a->fingerprint != b->fingerprint || a->size != b->size || !a->offsets != !b->offsets ||
        a->drops_first_space != b->drops_first_space ||
        !tkd_id_sets_equal(a->special_ids, b->special_ids)) {
        return false;
    }
    size_t count = (size_t)a->size;
    return !a->offsets || (!memcmp(a->offsets, b->offsets, (count + 1) * sizeof *a->offsets) &&
                           !memcmp(a->bytes, b->bytes, a->offsets[count]));
}

size_t tokdraw_vocab_size(const tokdraw_vocab *vocab) { return (size_t)vocab->size; }

const char *tokdraw_vocab_text(const tokdraw_vocab *vocab, int32_t token, size_t *length) {
    tkd_span text = tkd_token_text(vocab, token);
    if (length) *length = text.length;
    return vocab->offsets && tkd_in_vocab(vocab, token) ? text.bytes : NULL;
}
