/* Reads and checks one request of `tokdraw run`. */
#include "cli/run.h"

#include "cli/args.h"
#include "cli/draw.h"
#include "formats/readers.h"
#include "text/utf8.h"

enum { MAX_STEPS = 1 << 24 };

static const char field_names[] =
    "id logits dtype steps params dialect preset prompt output eos special vocab vocab_size "
    "drops_first_space allowed probs queries drafts draft_probs draft_position guidance";

/* These stay strings that hold their JSON, for readers of their own. */
static const char unparsed[] = "logits params draft_probs guidance";

/* Parses the members of a split object, which may have only the space-separated `names`. */
static bool read_fields(tkd_value *object, const char *names, tkd_arena *arena,
                        tokdraw_error *error) {
    if (object->kind != TKD_OBJECT)
        return FAIL_INPUT(error, "expected an object with the fields: %s", names);
    tkd_value *items = tkd_arena_copy(arena, object->items, object->count, 2 * sizeof *items);
    if (!items) return FAIL_MEMORY(error);
    object->items = items;
    for (size_t i = 0; i < object->count; i++) {
        tkd_span key = tkd_key_at(object, i), json = tkd_text_of(&items[2 * i + 1]), name;
        tkd_span rest = tkd_span_of(names);
        while (tkd_next_word(&rest, " ", &name) && !tkd_same_name(key, name)) continue;
        if (!name.length)
            return FAIL_INPUT(error, "unknown field %s; the fields are: %s",
                              tkd_show_text(key).text, names);
        items[2 * i] = tkd_string_value(name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (items[2 * earlier].bytes == name.bytes)
                return FAIL_INPUT(error, "%s is given twice", tkd_show_text(key).text);
        if ((!tkd_is_among(name, unparsed) || tkd_is_among(json, "null none")) &&
            !value_parse(json, arena, &items[2 * i + 1], error))
            return false;
    }
    return true;
}

static bool read_name(const tkd_value *fields, const char *key, run_request *job, const char **name,
                      tokdraw_error *error) {
    return value_name(tkd_get(fields, key), &job->arena, name, error) || FAIL_IN(error, "%s", key);
}

static bool read_path(const tkd_value *fields, const char *key, run_request *job, const char **path,
                      tokdraw_error *error) {
    if (!read_name(fields, key, job, path, error)) return false;
    if (!*path) return FAIL_INPUT(error, "%s is missing", key);
    return strcmp(*path, "-") != 0 ||
           FAIL_INPUT(error, "%s: standard input carries the requests", key);
}

static bool read_rows(const tkd_value *json, run_request *job, logits_table *table,
                      tokdraw_error *error) {
    tkd_span text = json->kind == TKD_NULL ? tkd_span_of("null") : tkd_text_of(json);
    if (*text.bytes == '[') return lists_parse(text, table, error);
    if (*text.bytes != '{')
        return FAIL_INPUT(error, "expected a list, not %s", tkd_show_label(text).text);
    tkd_value fields;
    const char *path, *tensor;
    size_t row = 0;
    if (!value_split(text, &job->arena, &fields, error) ||
        !read_fields(&fields, "file tensor row", &job->arena, error) ||
        !read_path(&fields, "file", job, &path, error) ||
        !read_name(&fields, "tensor", job, &tensor, error) ||
        !logits_read(path, tensor, table, error) ||
        !field_size(&fields, "row", 0, table->rows - 1, &row, error))
        return false;
    if (!field_is_given(&fields, "row")) return true;
    const char *start = logits_row(table, row), *end = logits_row(table, row + 1);
    memmove(table->data, start, (size_t)(end - start));
    table->rows = 1;
    return true;
}

static bool read_logits(const tkd_value *fields, run_request *job, logits_table *table,
                        tokdraw_error *error) {
    const char *dtype;
    if (!read_rows(tkd_get(fields, "logits"), job, table, error)) return FAIL_IN(error, "logits");
    return read_name(&job->fields, "dtype", job, &dtype, error) &&
           (logits_convert(table, dtype, error) || FAIL_IN(error, "dtype"));
}

static bool read_shape(run_request *job, tokdraw_error *error) {
    const tkd_value *fields = &job->fields, *texts = tkd_get(fields, "vocab");
    for (const char *const *key = (const char *const[]){"vocab", "allowed", "queries", NULL}; *key;
         key++)
        if (field_is_given(fields, *key) && !value_expect(tkd_get(fields, *key), TKD_LIST, error))
            return FAIL_IN(error, "%s", *key);
    job->vocab_size = texts->kind == TKD_LIST ? texts->count : job->logits.columns;
    job->steps = job->logits.rows;
    if (!field_size(fields, "vocab_size", 1, INT32_MAX, &job->vocab_size, error) ||
        !field_size(fields, "steps", 0, UINT32_MAX, &job->steps, error) ||
        !field_flag(fields, "probs", &job->wants_probs, error))
        return false;
    if (job->steps > MAX_STEPS)
        return FAIL(error, TOKDRAW_LIMIT, "steps: more than the limit of %d", MAX_STEPS);
    if (job->logits.columns == 1 && job->logits.rows > 1)
        snprintf(job->warning, sizeof job->warning,
                 "logits: each row has one token; transpose a column");
    return job->vocab_size <= job->logits.columns ||
           FAIL_INPUT(error, "logits: rows of %zu are too short for a vocab_size of %zu",
                      job->logits.columns, job->vocab_size);
}

static bool add_settings(const cli_args *args, run_request *job, tokdraw_params *params,
                         tokdraw_error *error) {
    const char *path;
    if (args && !cli_apply_params(args, params, error)) return false;
    if (field_is_given(&job->fields, "preset") &&
        !(read_path(&job->fields, "preset", job, &path, error) && preset_load(path, params, error)))
        return false;
    const tkd_value *json = tkd_get(&job->fields, "params");
    return json->kind == TKD_NULL ||
           (tokdraw_params_begin_source(params, "params", error) == TOKDRAW_OK &&
            tokdraw_params_set_json(params, NULL, json->bytes, json->count, error) == TOKDRAW_OK);
}

static bool read_sampler(const cli_args *args, run_request *job, tokdraw_error *error) {
    const char *dialect;
    if (!read_name(&job->fields, "dialect", job, &dialect, error)) return false;
    tokdraw_params *params =
        tokdraw_params_new(dialect || !args ? dialect : cli_value(args, "dialect"), error);
    tokdraw_vocab *vocab = NULL;
    if (params)
        tokdraw_params_declare(params,
                               TOKDRAW_CAN_HEAL | TOKDRAW_CAN_BACKTRACK | TOKDRAW_CAN_SEARCH_BEAMS);
    if (params && add_settings(args, job, params, error))
        vocab = vocab_from_json(job->vocab_size, tkd_get(&job->fields, "vocab"), &job->fields,
                                &job->arena, error);
    if (vocab) job->sampler = tokdraw_sampler_new(params, vocab, error);
    tokdraw_vocab_free(vocab);
    tokdraw_params_free(params);
    return job->sampler != NULL;
}

static bool read_history(run_request *job, tokdraw_error *error) {
    const int32_t *ids;
    size_t count;
    if (!field_ids(&job->fields, "prompt", &job->arena, &ids, &count, error)) return false;
    job->sequence = tokdraw_sequence_new(job->sampler, ids, count, error);
    if (!job->sequence || tokdraw_sequence_heal(job->sequence, &job->healed, error))
        return FAIL_IN(error, "prompt");
    if (!field_ids(&job->fields, "output", &job->arena, &ids, &count, error)) return false;
    for (size_t i = 0, unused = 0; i < count; i++) {
        tokdraw_status status = tokdraw_accept(job->sequence, ids[i], NULL, error);
        if (status && status != TOKDRAW_FINISHED) return FAIL_IN(error, "output");
        if (status)
            snprintf(job->warning, sizeof job->warning,
                     "output: the sequence finished before its last %zu ids", ++unused);
    }
    tokdraw_sequence_info info = draw_info(job->sequence);
    return !info.must_backtrack || FAIL_INPUT(error, "output: it ends in one of banned_strings");
}

static bool guide(tokdraw_context *context, const logits_table *uncond, const tkd_value *given,
                  run_request *job, tokdraw_error *error) {
    const logits_table *cond = &job->logits;
    double scale;
    if (!tkd_as_number(given, &scale))
        return FAIL_INPUT(error, "scale: expected a number, not %s", tkd_show_value(given).text);
    if (uncond->dtype != cond->dtype || uncond->columns != cond->columns ||
        (uncond->rows != cond->rows && uncond->rows != 1))
        return FAIL_INPUT(error, "expected 1 or %zu rows of %zu %s logits", cond->rows,
                          cond->columns, logits_dtype_name(cond->dtype));
    float *data = calloc(cond->rows * job->vocab_size, sizeof *data);
    if (!data) return FAIL_MEMORY(error);
    bool ok = true;
    for (size_t row = 0; ok && row < cond->rows; row++)
        ok = tokdraw_guide(context, logits_row(cond, row), logits_row(uncond, row % uncond->rows),
                           cond->dtype, job->vocab_size, scale, data + row * job->vocab_size,
                           error) == TOKDRAW_OK;
    free(job->logits.data);
    job->logits = (logits_table){data, TOKDRAW_F32, cond->rows, job->vocab_size};
    return ok;
}

static bool read_guidance(tokdraw_context *context, run_request *job, tokdraw_error *error) {
    if (!field_is_given(&job->fields, "guidance")) return true;
    tkd_value fields;
    logits_table uncond = {0};
    bool ok =
        value_split(tkd_text_of(tkd_get(&job->fields, "guidance")), &job->arena, &fields, error) &&
        read_fields(&fields, "logits scale", &job->arena, error) &&
        read_logits(&fields, job, &uncond, error) &&
        guide(context, &uncond, tkd_get(&fields, "scale"), job, error);
    logits_free(&uncond);
    return ok || FAIL_IN(error, "guidance");
}

/* The position has no default: its purpose is to catch a drafter that is out of step. */
static bool read_draft_probs(run_request *job, tokdraw_error *error) {
    logits_table *probs = &job->draft_probs;
    size_t position;
    if (!read_rows(tkd_get(&job->fields, "draft_probs"), job, probs, error))
        return FAIL_IN(error, "draft_probs");
    if (probs->dtype != TOKDRAW_F32 || probs->rows != job->drafts.count ||
        probs->columns != job->vocab_size)
        return FAIL_INPUT(error,
                          "draft_probs: expected a row of %zu f32 probabilities for each draft",
                          job->vocab_size);
    if (!value_size(tkd_get(&job->fields, "draft_position"), 0, SIZE_MAX, &position, error))
        return FAIL_IN(error, "draft_position");
    job->drafts.probs = probs->data;
    job->drafts.position = position;
    return true;
}

static bool read_drafts(run_request *job, tokdraw_error *error) {
    const tkd_value *fields = &job->fields;
    tokdraw_drafts *drafts = &job->drafts;
    bool has_probs =
        field_is_given(fields, "draft_probs") || field_is_given(fields, "draft_position");
    if (!field_ids(fields, "drafts", &job->arena, &drafts->tokens, &drafts->count, error))
        return false;
    if (!drafts->tokens)
        return !has_probs || FAIL_INPUT(error, "draft_probs and draft_position need drafts");
    if (job->logits.rows != drafts->count + 1)
        return FAIL_INPUT(error, "drafts: %zu of them need %zu rows of logits, not %zu",
                          drafts->count, drafts->count + 1, job->logits.rows);
    if (job->steps != job->logits.rows || field_is_given(fields, "queries"))
        return FAIL_INPUT(error,
                          "leave out steps and queries, as the drafts decide how many are taken");
    return !has_probs || read_draft_probs(job, error);
}

static bool read_id(run_request *job, tokdraw_error *error) {
    const tkd_value *json = tkd_get(&job->fields, "id");
    if (json->kind == TKD_NULL) return true;
    size_t sign = *json->bytes == '-';
    if (sign + strspn(json->bytes + sign, "0123456789") == json->count && json->bytes[sign] != '0')
        job->id_digits = tkd_text_of(json);
    return value_parse(tkd_text_of(json), &job->arena, &job->id, error);
}

bool run_request_read(const run_backend *backend, tkd_span line, run_request *job,
                      tokdraw_error *error) {
    *job = (run_request){.drafts = TOKDRAW_DRAFTS_INIT};
    tkd_arena_init(&job->arena);
    if (memchr(line.bytes, '\0', line.length) || !tkd_is_utf8(line))
        return FAIL_INPUT(error, "the line has a NUL byte or is not UTF-8; send requests as UTF-8");
    return value_split(line, &job->arena, &job->fields, error) && read_id(job, error) &&
           read_fields(&job->fields, field_names, &job->arena, error) &&
           read_logits(&job->fields, job, &job->logits, error) && read_shape(job, error) &&
           read_sampler(backend->args, job, error) && read_history(job, error) &&
           read_guidance(backend->context, job, error) && read_drafts(job, error);
}

void run_request_free(run_request *job) {
    logits_free(&job->logits);
    logits_free(&job->draft_probs);
    tokdraw_sequence_free(job->sequence);
    tokdraw_sampler_free(job->sampler);
    tkd_arena_release(&job->arena);
}
