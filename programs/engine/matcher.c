#include "engine/matcher.h"

#include "engine/llguidance.h"
#include "formats/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { TICK_MILLISECONDS = 10 };

typedef struct header {
    uint32_t word, length;
} header;

typedef union passed_socket {
    struct cmsghdr head;
    char room[CMSG_SPACE(sizeof(int))];
} passed_socket;

static bool transfer(int socket, char *bytes, size_t length, bool sending) {
    for (ssize_t done = 0; length > 0; bytes += done, length -= (size_t)done) {
        done = sending ? send(socket, bytes, length, MSG_NOSIGNAL) : recv(socket, bytes, length, 0);
        if (done == 0 || (done < 0 && errno != EINTR)) return false;
        if (done < 0) done = 0;
    }
    return true;
}

bool matcher_send(int socket, matcher_word word, tkd_span content, int passed) {
    header head = {word, (uint32_t)content.length};
    struct msghdr message = {.msg_iov = &(struct iovec){&head, sizeof head}, .msg_iovlen = 1};
    passed_socket extra = {.room = {0}};
    if (passed >= 0) {
        extra.head.cmsg_len = CMSG_LEN(sizeof passed);
        extra.head.cmsg_level = SOL_SOCKET;
        extra.head.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&extra.head), &passed, sizeof passed);
        message.msg_control = &extra;
        message.msg_controllen = sizeof extra;
    }
    ssize_t sent = 0;
    while ((sent = sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 && errno == EINTR) continue;
    return sent == sizeof head && transfer(socket, (char *)content.bytes, content.length, true);
}

bool matcher_receive(int socket, matcher_word *word, tkd_buffer *content, int *passed) {
    header head;
    passed_socket extra;
    struct msghdr message = {.msg_iov = &(struct iovec){&head, sizeof head},
                             .msg_iovlen = 1,
                             .msg_control = &extra,
                             .msg_controllen = sizeof extra};
    ssize_t got = 0;
    while ((got = recvmsg(socket, &message, MSG_WAITALL)) < 0 && errno == EINTR) continue;
    tkd_cut_at(content, 0);
    if (got != sizeof head || !tkd_make_room(content, head.length)) return false;
    *passed = -1;
    if (message.msg_controllen > 0) memcpy(passed, CMSG_DATA(&extra.head), sizeof *passed);
    *word = head.word;
    tkd_cut_at(content, head.length);
    return transfer(socket, content->bytes, head.length, false);
}

bool matcher_check_version(tokdraw_error *error) {
    return tkd_starts_with(tkd_span_of(llg_get_version()), LLGUIDANCE_SERIES) ||
           FAIL(error, TOKDRAW_UNAVAILABLE, "grammars need " LLGUIDANCE_SERIES "x, not %s",
                llg_get_version());
}

static volatile sig_atomic_t own_socket, milliseconds_left = MATCHER_MOST_MILLISECONDS;

static void on_tick(int number) {
    static const char late[] = "it is too ambiguous or too large: its masks take too long";
    (void)number;
    struct pollfd watched = {.fd = own_socket};
    if (poll(&watched, 1, 0) > 0) _exit(0); /* the request is over */
    if ((milliseconds_left -= TICK_MILLISECONDS) > 0) return;
    matcher_send(own_socket, MATCHER_FAILURE, (tkd_span){late, sizeof late - 1}, -1);
    _exit(0);
}

static void set_ticking(bool on) {
    struct timeval tick = {0, on ? 1000 * TICK_MILLISECONDS : 0};
    setitimer(ITIMER_PROF, &(struct itimerval){tick, tick}, NULL);
}

/* From the size that the process has now, which Linux tells. */
static void limit_memory(void) {
    FILE *sizes = fopen("/proc/self/statm", "r");
    char pages[32];
    struct rlimit limit;
    if (sizes && fgets(pages, sizeof pages, sizes) && getrlimit(RLIMIT_AS, &limit) == 0) {
        rlim_t most = strtoul(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) +
                      ((rlim_t)MATCHER_MOST_MIB << 20);
        if (most < limit.rlim_cur) setrlimit(RLIMIT_AS, &(struct rlimit){most, most});
    }
    if (sizes) fclose(sizes);
}

static llg_tokenizer *new_tokenizer(const uint32_t *counts) {
    const uint32_t *lengths = counts + 2;
    const uint32_t *ends = lengths + counts[0];
    /* With a tokeniser, llguidance would allow only its spelling of any text that is forced. */
    llg_tokenizer_spec spec = {.size = sizeof spec,
                               .token_count = counts[0],
                               .end_id = counts[1] ? ends[0] : UINT32_MAX,
                               .lengths = lengths,
                               .bytes = (const char *)(ends + counts[1]),
                               .has_no_tokenizer = true,
                               .more_end_ids = ends,
                               .more_end_count = counts[1]};
    return llg_new_tokenizer_v2(&spec, NULL, 0);
}

static void fork_onto(int passed) {
    if (passed < 0) return;
    bool is_child = fork() == 0;
    close(is_child ? own_socket : passed);
    if (is_child) own_socket = passed;
}

static void answer(llg_matcher *matcher) {
    bool was_sound = !llg_matcher_get_error(matcher);
    llg_matcher_compute_mask(matcher);
    set_ticking(false);
    milliseconds_left += MATCHER_MILLISECONDS_A_TOKEN;
    if (milliseconds_left > MATCHER_MOST_MILLISECONDS)
        milliseconds_left = MATCHER_MOST_MILLISECONDS;
    const char *failure = llg_matcher_get_error(matcher);
    char message[400];
    tkd_span content = {(const char *)llg_matcher_get_mask(matcher),
                        llg_matcher_get_mask_byte_size(matcher)};
    if (failure) {
        /* A syntax error's later lines give its cause. Those of any other say nothing. */
        snprintf(message, sizeof message, "%s%.*s", was_sound ? "no text can follow: " : "",
                 (int)strcspn(failure, was_sound ? "\n" : ""), failure);
        content = tkd_span_of(message);
    }
    matcher_send(own_socket, failure ? MATCHER_FAILURE : MATCHER_MASK, content, -1);
}

static void leave_parent(void) {
    /* A signal to the whole group asks the server to finish its requests, which need these. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int nowhere = open("/dev/null", O_RDWR);
    for (int stream = 0; nowhere >= 0 && stream <= STDERR_FILENO; stream++)
        if (stream != own_socket) dup2(nowhere, stream);
}

void matcher_serve(int socket) {
    own_socket = socket;
    leave_parent();
    /* llguidance's defaults, but for the items: with a lexeme a character, GBNF needs more. */
    llg_matcher_spec spec = {.limits = {.items_in_row = 100000,
                                        .step_items = 100000000,
                                        .initial_lexer_fuel = 1000000,
                                        .step_lexer_fuel = 200000,
                                        .lexer_states = 250000,
                                        .symbols = 500000,
                                        .precompute_large_lexemes = true}};
    llg_matcher *matcher = NULL;
    tkd_buffer content = {0};
    matcher_word word = MATCHER_VOCAB;
    for (int passed = -1; matcher_receive(own_socket, &word, &content, &passed);) {
        const uint32_t *numbers = (const void *)content.bytes;
        if (word == MATCHER_VOCAB) {
            spec.tokenizer = new_tokenizer(numbers);
            limit_memory();
        } else if (word == MATCHER_FORK) {
            fork_onto(passed);
        } else {
            set_ticking(true);
            if (word == MATCHER_COMPILE)
                matcher = llg_new_matcher(&spec, content.bytes, strchr(content.bytes, '\0') + 1);
            if (word == MATCHER_ACCEPT) llg_matcher_consume_token(matcher, *numbers);
            if (word == MATCHER_ROLLBACK) llg_matcher_rollback(matcher, *numbers);
            answer(matcher);
        }
    }
    _exit(0);
}
