/* Times every chosen setting on every chosen pool of rows. bench/run.py makes the published tables
 * from this program's JSON; run it alone to tune or to profile. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"
#include "support.h"

static const contender *const contenders[] = {
    &floor_contender, &tokdraw_contender, &two_threads_contender, &transformers_contender,
#ifdef BENCH_LLAMA
    &llama_contender,
#endif
};

typedef struct options {
    const char *settings, *rows, *contenders, *params;
    size_t batch, history, rounds;
    bool json;
} options;

static void print_help(void) {
    puts("Usage: tokdraw-bench [OPTION]...\n"
         "Prints microseconds a token, for sample plus accept. Lists are separated by commas.\n\n"
         "  -s, --setting LIST    settings or groups below, or mixed (a batch of several) [main]\n"
         "  -p, --params JSON     a setting of your own in place of those\n"
         "  -r, --rows LIST       each NAME[:COLUMNS][:bf16] [peaked,flat]. NAME is peaked, flat,\n"
         "                        equal, ascending, descending, ties, or a recorded model: gpt2,\n"
         "                        smollm2, mbert, xlm-roberta\n"
         "  -c, --contender LIST  floor, tokdraw, two-threads, llama.cpp [floor,tokdraw]\n"
         "  -b, --batch N         rows a call [1]\n"
         "  -H, --history N       prompt tokens [the setting's own]\n"
         "  -n, --rounds N        times that the contenders alternate [16]\n"
         "  -j, --json            JSON Lines in place of a table\n\n"
         "  perf record tokdraw-bench -s top-p -r flat -c tokdraw -n 500\n");
    for (size_t i = 0; i < setting_count; i++)
        printf("  %-8s%-14s%s\n", settings[i].group, settings[i].name, settings[i].params);
}

static size_t read_count(const char *option, const char *text, size_t most) {
    char *end = NULL;
    size_t count = strtoul(text, &end, 10);
    if (*end || count < 1 || count > most) fail("%s is \"%s\", not 1 to %zu", option, text, most);
    return count;
}

static options read_options(int argc, char **argv) {
    static const struct option known[] = {{"setting", 1, NULL, 's'}, {"params", 1, NULL, 'p'},
                                          {"rows", 1, NULL, 'r'},    {"contender", 1, NULL, 'c'},
                                          {"batch", 1, NULL, 'b'},   {"history", 1, NULL, 'H'},
                                          {"rounds", 1, NULL, 'n'},  {"json", 0, NULL, 'j'},
                                          {"help", 0, NULL, 'h'},    {NULL, 0, NULL, 0}};
    options chosen = {"main", "peaked,flat", "floor,tokdraw", NULL, 1, 0, 16, false};
    for (int letter; (letter = getopt_long(argc, argv, "s:p:r:c:b:H:n:jh", known, NULL)) != -1;) {
        switch (letter) {
        case 's': chosen.settings = optarg; break;
        case 'p': chosen.params = optarg; break;
        case 'r': chosen.rows = optarg; break;
        case 'c': chosen.contenders = optarg; break;
        case 'b': chosen.batch = read_count("--batch", optarg, 65536); break;
        case 'H': chosen.history = read_count("--history", optarg, 16000000); break;
        case 'n': chosen.rounds = read_count("--rounds", optarg, 1000000); break;
        case 'j': chosen.json = true; break;
        case 'h': print_help(); exit(0);
        default: fail("see --help");
        }
    }
    if (optind < argc) fail("\"%s\" is not an option; see --help", argv[optind]);
    return chosen;
}

typedef char list_item[128];

/* Moves the first of a list's items into `item`. False when there is none. */
static bool next_item(const char **list, list_item item) {
    if (!*list || !**list) return false;
    size_t length = strcspn(*list, ",");
    snprintf(item, sizeof(list_item), "%.*s", (int)length, *list);
    *list += length + ((*list)[length] == ',');
    return true;
}

static size_t choose_contenders(const options *chosen, const contender **field) {
    size_t count = 0;
    list_item name;
    for (const char *list = chosen->contenders; next_item(&list, name); count++) {
        size_t i = 0;
        while (i < COUNT_OF(contenders) && strcmp(contenders[i]->name, name) != 0) i++;
        if (i == COUNT_OF(contenders))
            fail("no contender \"%s\"; llama.cpp needs a build with TOKDRAW_PEERS", name);
        if (contenders[i] == &transformers_contender && !chosen->json)
            fail("transformers runs only under bench/run.py");
        if (count == COUNT_OF(contenders)) fail("a contender is named twice");
        field[count] = contenders[i];
    }
    return count;
}

static double figure(const json_t *figures, const char *name) {
    return json_number_value(json_object_get(figures, name));
}

static void print_line(const char *name, const char *rows, json_t *all) {
    printf("%-14s %-12s", name, rows);
    double floor_us = figure(json_object_get(all, "floor"), "median");
    const char *who = NULL;
    json_t *figures = NULL;
    json_object_foreach(all, who, figures) {
        double median = figure(figures, "median");
        printf(" | %s %7.1f", who, median);
        if (strcmp(who, "floor") == 0) continue;
        if (floor_us > 0) printf(" %6.2fx", median / floor_us);
        printf("  mean %7.1f  p99 %7.1f", figure(figures, "mean"), figure(figures, "p99"));
    }
    putchar('\n');
}

static void print_json(const char *name, const char *rows, const workload *work, json_t *all) {
    json_t *line =
        json_pack("{s:s,s:s,s:I,s:I,s:I,s:s,s:s,s:O}", "setting", name, "rows", rows, "columns",
                  (json_int_t)work->pool->columns, "batch", (json_int_t)work->batch, "history",
                  (json_int_t)work->lanes[0].prompt_count, "version", tokdraw_version(), "compiler",
                  BENCH_COMPILER, "contenders", all);
    json_dumpf(line, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(line);
}

static void run_setting(const options *chosen, const setting *only, const row_pool *pool,
                        const char *rows) {
    const contender *field[COUNT_OF(contenders)];
    size_t count = choose_contenders(chosen, field);
    workload work = workload_new(pool, only, chosen->batch, chosen->history);
    json_t *all = measure(&work, field, count, chosen->rounds);
    const char *name = only ? only->name : "mixed";
    if (chosen->json)
        print_json(name, rows, &work, all);
    else
        print_line(name, rows, all);
    fflush(stdout);
    json_decref(all);
    workload_free(&work);
}

static void run_named(const options *chosen, const char *name, const row_pool *pool,
                      const char *rows) {
    bool found = strcmp(name, "mixed") == 0;
    if (found) run_setting(chosen, NULL, pool, rows);
    for (const setting *each = settings; each < settings + setting_count; each++) {
        if (strcmp(each->name, name) != 0 && strcmp(each->group, name) != 0) continue;
        run_setting(chosen, each, pool, rows);
        found = true;
    }
    if (!found) fail("no setting or group \"%s\"; --help lists them", name);
}

int main(int argc, char **argv) {
    options chosen = read_options(argc, argv);
    list_item rows, name;
    for (const char *pools = chosen.rows; next_item(&pools, rows);) {
        row_pool pool = rows_load(rows);
        if (chosen.params)
            run_setting(&chosen, &(setting){.name = "custom", .params = chosen.params}, &pool,
                        rows);
        for (const char *names = chosen.settings; !chosen.params && next_item(&names, name);)
            run_named(&chosen, name, &pool, rows);
        rows_free(&pool);
    }
    return 0;
}
