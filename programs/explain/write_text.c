#define _XOPEN_SOURCE 700 /* wcwidth */

#include "explanation.h"

#include "cli/draw.h"
#include "text/utf8.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <wchar.h>

enum { PAGE_COLUMNS = 80, TOKEN_COLUMNS = 17, BAR_COLUMNS = 16, NAME_COLUMNS = 22 };

/* Colour only repeats what the words say. */
static const char PLAIN[] = "0", BOLD[] = "1", FAINT[] = "2", RED[] = "31", GREEN[] = "32",
                  YELLOW[] = "33", BLUE[] = "34";

typedef struct page {
    const explanation *explained;
    explain_style style;
} page;

typedef struct words {
    char text[32];
} words;

/* Quoted text that is safe for a terminal. More than its bytes cannot fit on a line. */
enum { LABEL_BYTES = 256 };
typedef struct label {
    char text[6 * LABEL_BYTES + 8];
    int columns;
} label;

/* The text is UTF-8 whatever the user's locale is, and wcwidth needs a locale that says so. */
static label quote(const char *before, tkd_span text, const char *after) {
    static locale_t utf8;
    if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t users = uselocale(utf8);
    label quoted = {.columns = (int)(strlen(before) + strlen(after))};
    char *end = stpcpy(quoted.text, before);
    for (; text.length; end += strlen(end)) {
        int width = wcwidth((wchar_t)tkd_read_character(text).code_point);
        tkd_escape_next(&text, TKD_AS_QUOTED, end);
        quoted.columns += *end == '\\' ? (int)strlen(end) : width < 0 ? 1 : width;
    }
    stpcpy(end, after);
    uselocale(users);
    return quoted;
}

static label fit(tkd_span text, int columns, bool keep_end) {
    for (size_t kept = text.length < LABEL_BYTES ? text.length : LABEL_BYTES;; kept--) {
        const char *cut = text.bytes + (keep_end ? text.length - kept : kept);
        bool is_whole = kept == text.length;
        if (kept && !is_whole && (*cut & 0xc0) == 0x80) continue;
        label quoted = keep_end
                           ? quote(is_whole ? "\"" : "...\"", (tkd_span){cut, kept}, "\"")
                           : quote("\"", (tkd_span){text.bytes, kept}, is_whole ? "\"" : "\"...");
        if (quoted.columns <= columns || kept == 0) return quoted;
    }
}

static label label_of(const page *to, int32_t token) {
    tkd_span text = draw_text_of(to->explained->subject->vocab, token);
    if (text.length) return fit(text, TOKEN_COLUMNS, false);
    label id;
    id.columns = snprintf(id.text, sizeof id.text, "#%" PRId32, token);
    return id;
}

static void ink(const page *to, const char *code) {
    if (to->style.colour) printf("\033[%sm", code);
}

static void write_in(const page *to, const char *code, const char *text) {
    ink(to, code);
    fputs(text, stdout);
    ink(to, PLAIN);
}

/* Never rounds to none or to all, since whether anything is left is the point. */
static words percent(double share) {
    if (share >= 1) return (words){"100%"};
    if (share > 0.999) return (words){">99.9%"};
    if (share < 0.0001) return (words){"<0.01%"};
    words shown;
    snprintf(shown.text, sizeof shown.text, "%.*f%%", share < 0.01 ? 2 : 1, 100 * share);
    return shown;
}

static words chance(float logprob) {
    return logprob > -INFINITY ? percent(exp((double)logprob)) : (words){"0"};
}

static words change_of(const explained_step *step) {
    size_t removed =
        step[-1].survivors > step->survivors ? step[-1].survivors - step->survivors : 0;
    words shown = {"reweighted"};
    if (step->kind == TOKDRAW_TRACE_STAGE && removed)
        snprintf(shown.text, sizeof shown.text, "removed %zu", removed);
    else if (step->kind == TOKDRAW_TRACE_EDIT)
        snprintf(shown.text, sizeof shown.text, "%s %zu",
                 removed >= step->changed ? "banned" : "changed", step->changed);
    return shown;
}

static void write_heading(const page *to) {
    const explain_subject *subject = to->explained->subject;
    ink(to, BOLD);
    int used = subject->logits.rows > 1 ? printf("Row %zu", subject->row) : printf("Next token");
    if (subject->prompt.text.length) {
        used += printf(", after ");
        fputs(fit(subject->prompt.text, PAGE_COLUMNS - used, true).text, stdout);
    }
    ink(to, PLAIN);
    fputs("\n\n", stdout);
}

/* As many of a step's largest moves as fit on a line. */
static void write_moves(const page *to, const explained_step *step) {
    ink(to, FAINT);
    int used = 0;
    for (size_t i = 0; i < step->move_count; i++) {
        const token_move *move = &step->moves[i];
        label token = label_of(to, move->token);
        char figures[80];
        used += 3 + token.columns +
                snprintf(figures, sizeof figures, " %s -> %s", chance(move->before).text,
                         chance(move->after).text);
        if (used > PAGE_COLUMNS) break;
        printf("   %s%s", token.text, figures);
    }
    ink(to, PLAIN);
    putchar('\n');
}

static const char *why_idle(const explained_step *step) {
    if (step->survivors == 1) return "   only one token was left\n";
    if (strcmp(step->name, "xtc") == 0)
        return "   it needs two tokens at its threshold, and a seed on which it fires\n";
    if (strcmp(step->name, "unmarked") == 0)
        return "   its context is too short for the watermark, or has been used before\n";
    if (strcmp(step->name, "watermark") == 0)
        return "   the probabilities stay, as under the Gumbel mark, whose key makes the draw\n";
    return "";
}

static void write_step(const page *to, const explained_step *step) {
    if (strlen(step->name) > NAME_COLUMNS)
        printf("%s\n%*s ", step->name, NAME_COLUMNS, "");
    else
        printf("%-*s ", NAME_COLUMNS, step->name);
    if (step->idle) {
        write_in(to, YELLOW, "did nothing");
        putchar('\n');
        write_in(to, FAINT, why_idle(step));
        return;
    }
    words change = step->kind == TOKDRAW_TRACE_INPUT ? (words){""} : change_of(step);
    printf("%-16s %12zu %11s %9.3f\n", change.text, step->survivors, percent(step->mass_left).text,
           step->entropy);
    if (step->move_count) write_moves(to, step);
    if (strcmp(step->name, "temperature") == 0 && step->survivors < step[-1].survivors)
        write_in(to, YELLOW,
                 "   greedy: any stage that would follow is skipped, and does nothing\n");
}

static void write_steps(const page *to) {
    write_in(to, BOLD,
             "step                   what it did       tokens left   mass left   entropy");
    putchar('\n');
    for (size_t i = 0; i < to->explained->step_count; i++) write_step(to, &to->explained->steps[i]);
    if (to->explained->step_count == 1)
        fputs("No edit or stage applies, so this is the plain softmax.\n", stdout);
    putchar('\n');
}

/* Returns the columns that it took. */
static int write_bar(const page *to, const char *colour, float logprob, float greatest) {
    static const char *const parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int eighths = (int)lround(8 * BAR_COLUMNS * exp((double)logprob - greatest));
    printf(" %6s", chance(logprob).text);
    if (eighths == 0) return 0;
    putchar(' ');
    ink(to, colour);
    for (int i = 0; i < eighths / 8; i++) fputs(to->style.unicode ? "█" : "#", stdout);
    if (eighths % 8) fputs(to->style.unicode ? parts[eighths % 8] : ":", stdout);
    ink(to, PLAIN);
    return 1 + (eighths + 7) / 8;
}

static void write_token(const page *to, const explained_token *token, float greatest) {
    const token_move *move = &token->move;
    label name = label_of(to, move->token);
    bool drawn = move->token == to->explained->drawn;
    printf("%7zu %c ", token->rank, drawn ? '*' : ' ');
    write_in(to, drawn ? BOLD : PLAIN, name.text);
    printf("%*s", TOKEN_COLUMNS - name.columns, "");
    int used = write_bar(to, BLUE, move->before, greatest);
    printf("%*s", 1 + BAR_COLUMNS - used, "");
    if (token->removed_by) {
        /* The longest names leave no room for the words. */
        bool roomy = strlen(token->removed_by) <= 17;
        ink(to, RED);
        printf(" %s%.28s", roomy ? "removed by " : "", token->removed_by);
        ink(to, PLAIN);
    } else {
        write_bar(to, GREEN, move->after, greatest);
    }
    putchar('\n');
}

static void write_tokens(const page *to) {
    const explanation *explained = to->explained;
    float greatest = -INFINITY;
    size_t unlisted = explained->steps[explained->step_count - 1].survivors;
    double unlisted_mass = 1;
    for (size_t i = 0; i < explained->token_count; i++) {
        const explained_token *token = &explained->tokens[i];
        greatest = fmaxf(greatest, fmaxf(token->move.before, token->move.after));
        unlisted -= !token->removed_by;
        unlisted_mass -= exp((double)token->move.after);
    }
    write_in(to, BOLD, "   rank   token             before                   after");
    putchar('\n');
    for (size_t i = 0; i < explained->token_count; i++)
        write_token(to, &explained->tokens[i], greatest);
    if (unlisted)
        printf("%10s%zu more can be drawn, with %s in all\n", "", unlisted,
               percent(unlisted_mass).text);
}

void explanation_write_text(const explanation *explained, explain_style style) {
    page to = {explained, style};
    write_heading(&to);
    write_steps(&to);
    write_tokens(&to);
    printf("\n* Drawn with seed %" PRIu64 ": token %" PRId32 ".\n", explained->seed,
           explained->drawn);
}
