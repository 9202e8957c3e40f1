#define _GNU_SOURCE
#include "host.h"

#include "built_for.h"
#include "extras.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("tokdraw: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1); /* llama.cpp's destructors may come before its constructors have run */
}

void log_once(enum ggml_log_level level, const char *format, ...) {
    /* Some lines quote a request, so their number is bounded. */
    static char logged[64][1024];
    static size_t count;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    char line[sizeof *logged];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < count && strcmp(logged[i], line) != 0) i++;
    if (i == count && count < sizeof logged / sizeof *logged) {
        memcpy(logged[count++], line, sizeof line);
        stock()->common_log_add(stock()->common_log_main(), level, "tokdraw: %s\n", line);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- Which llama.cpp is this? --------------------------------------------------------------- */

/* llama.cpp changes arguments and structs under the same names, and its version numbers are 0 in
 * many builds. So the only safe test is that the library is the very file that lay beside llama.h.
 * The checksum is that of POSIX's cksum, which the build runs. */
static uint32_t checksum(const char *path) {
    uint32_t table[256], sum = 0;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t bits = byte << 24;
        for (int i = 0; i < 8; i++) bits = bits << 1 ^ (bits >> 31 ? 0x04C11DB7 : 0);
        table[byte] = bits;
    }
    FILE *file = fopen(path, "rb");
    if (!file) refuse("cannot read %s: %s", path, strerror(errno));
    uint64_t length = 0;
    for (int byte; (byte = getc_unlocked(file)) != EOF; length++)
        sum = sum << 8 ^ table[sum >> 24 ^ (uint32_t)byte];
    fclose(file);
    for (; length; length >>= 8) sum = sum << 8 ^ table[sum >> 24 ^ (length & 0xFF)];
    return ~sum;
}

#define REBUILD "Run `make llama-preload LLAMA=DIR` with the folder of this llama.cpp."

/* Global, so that our own calls find a llama.cpp that the program has loaded by handle. */
static void *loaded(const char *name) {
    return dlopen(name, RTLD_NOLOAD | RTLD_LAZY | RTLD_GLOBAL);
}

static void find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    if (!address) refuse("this llama.cpp has no %s, so the preload cannot work in it.", name);
    memcpy(function, &address, sizeof address);
}

static stock_calls calls;

static void find_calls(void) {
    void *llama = loaded(BUILT_FOR_SONAME), *common = loaded(BUILT_FOR_COMMON_SONAME);
    struct link_map *file;
    if (!llama || dlinfo(llama, RTLD_DI_LINKMAP, &file) != 0)
        refuse("the preload was built for %s, but this program has another llama.cpp, or one "
               "that is linked statically. " REBUILD,
               BUILT_FOR_PATH);
    if (checksum(file->l_name) != BUILT_FOR_CHECKSUM)
        refuse("the preload was built for %s as it then was, and %s differs. " REBUILD,
               BUILT_FOR_PATH, file->l_name);
#define FIND(name) find(llama, #name, &calls.name);
    REPLACED_LLAMA_CALLS(FIND)
    if (!common) {
        fputs("tokdraw: this program does not load " BUILT_FOR_COMMON_SONAME
              ", so its sampling is left to llama.cpp\n",
              stderr);
        return;
    }
    find(common, COMMON_PARSE, &calls.common_params_parse);
    find(common, COMMON_INIT, &calls.common_sampler_init);
    find(common, COMMON_SAMPLE, &calls.common_sampler_sample);
    find(common, COMMON_GET_CANDIDATES, &calls.common_sampler_get_candidates);
    find(common, "_Z18common_sampler_getPK14common_sampler", &calls.common_sampler_get);
    find(common, "_Z19common_sampler_freeP14common_sampler", &calls.common_sampler_free);
    find(common, "_Z15common_log_mainv", &calls.common_log_main);
    find(common, "_Z14common_log_addP10common_log14ggml_log_levelPKcz", &calls.common_log_add);
    extras_load();
}

const stock_calls *stock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_calls);
    return &calls;
}

/* A llama-server that is linked statically would never call us, and so say nothing. */
__attribute__((constructor)) static void check_at_load(void) {
    const char *program = program_invocation_short_name;
    if (dlsym(RTLD_NEXT, "llama_model_free") || !strcmp(program, "llama-server") ||
        !strcmp(program, "llama-cli"))
        stock();
}
