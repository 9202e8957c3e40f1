#include "text/number.h"

#include "base/float_mode.h"

#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* No digit past the 768th can change a double, except by not being zero. */
enum { KEPT_DIGITS = 780, HUGE_EXPONENT = 1 << 30 };

/* digits * 10^exponent. Having no decimal point, it reads alike in every locale. */
typedef struct decimal {
    char digits[KEPT_DIGITS + 32];
    size_t count;
    long long exponent;
    bool is_plain_integer;
} decimal;

/* On x86 libc rounds as the x87 control word says, which tkd_float_mode leaves alone. */
static int make_libc_round_to_nearest(void) {
    int host = fegetround();
    if (host != FE_TONEAREST) fesetround(FE_TONEAREST);
    return host;
}

static void restore_libc_rounding(int host) {
    if (host == FE_TONEAREST) return;
    fesetround(host);
    tkd_float_mode_enter(); /* fesetround changed both units */
}

static void add_digit(decimal *number, char digit) {
    if (number->count < KEPT_DIGITS) {
        if (number->count || digit != '0') number->digits[number->count++] = digit;
        return;
    }
    if (digit != '0') number->digits[KEPT_DIGITS - 1] = '1';
    number->exponent++;
}

static bool take_minus(tkd_span *text) {
    if (!text->length || !tkd_is_one_of(text->bytes[0], "+-")) return false;
    *text = tkd_span_after(*text, 1);
    return text->bytes[-1] == '-';
}

static bool read_exponent(tkd_span text, decimal *number) {
    bool negative = take_minus(&text);
    long long exponent = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!tkd_is_digit(text.bytes[i])) return false;
        if (exponent < HUGE_EXPONENT) exponent = exponent * 10 + (text.bytes[i] - '0');
    }
    number->exponent += negative ? -exponent : exponent;
    return text.length > 0;
}

static bool read_decimal(tkd_span text, decimal *number) {
    bool has_point = false, has_digit = false;
    size_t at = 0;
    number->count = 0;
    number->exponent = 0;
    for (; at < text.length; at++) {
        if (tkd_is_digit(text.bytes[at])) {
            add_digit(number, text.bytes[at]);
            number->exponent -= has_point;
            has_digit = true;
        } else if (text.bytes[at] == '.' && !has_point) {
            has_point = true;
        } else {
            break;
        }
    }
    number->is_plain_integer = !has_point && at == text.length;
    if (!has_digit || at == text.length) return has_digit;
    return tkd_fold(text.bytes[at]) == 'e' && read_exponent(tkd_span_after(text, at + 1), number);
}

static bool digits_fit(const decimal *number, uint64_t *magnitude) {
    *magnitude = 0;
    for (size_t i = 0; i < number->count; i++) {
        uint64_t digit = (uint64_t)(number->digits[i] - '0');
        if (*magnitude > (UINT64_MAX - digit) / 10) return false;
        *magnitude = *magnitude * 10 + digit;
    }
    return true;
}

static double nearest_double(decimal *number) {
    uint64_t magnitude;
    if (!number->count) return 0;
    if (number->count <= 15 && llabs(number->exponent) <= 22 && digits_fit(number, &magnitude)) {
        /* Both operands are exact, so the one operation rounds correctly. */
        double scale = 1;
        for (long long i = llabs(number->exponent); i > 0; i--) scale *= 10;
        return number->exponent < 0 ? (double)magnitude / scale : (double)magnitude * scale;
    }
    snprintf(number->digits + number->count, sizeof number->digits - number->count, "e%lld",
             number->exponent);
    int host = make_libc_round_to_nearest();
    double nearest = strtod(number->digits, NULL);
    restore_libc_rounding(host);
    return nearest;
}

bool tkd_parse_number(tkd_span text, tkd_value *value) {
    bool negative = take_minus(&text);
    decimal number;
    uint64_t magnitude;
    double size;
    if (!read_decimal(text, &number)) {
        if (!tkd_is_among(text, "inf infinity .inf nan .nan")) return false;
        size = tkd_ends_with(text, "nan") ? (double)NAN : (double)INFINITY;
    } else if (number.is_plain_integer && digits_fit(&number, &magnitude) &&
               (!negative || magnitude <= (uint64_t)INT64_MAX + 1)) {
        *value =
            (tkd_value){.kind = negative || magnitude <= INT64_MAX ? TKD_INTEGER : TKD_UNSIGNED,
                        .integer = (int64_t)(negative ? 0 - magnitude : magnitude)};
        return true;
    } else {
        size = nearest_double(&number);
    }
    *value = (tkd_value){.kind = TKD_NUMBER, .number = negative ? -size : size};
    return true;
}

static void format_digits(double number, int digits, char text[TKD_NUMBER_BYTES]) {
    char local[TKD_NUMBER_BYTES];
    int host = make_libc_round_to_nearest();
    snprintf(local, sizeof local, "%.*g", digits, number);
    restore_libc_rounding(host);

    /* The locale's decimal point may be any bytes. */
    size_t length = 0;
    for (const char *c = local; *c; c++) {
        if (tkd_is_one_of(*c, "0123456789e+-")) {
            text[length++] = *c;
        } else if (length && text[length - 1] != '.') {
            text[length++] = '.';
        }
    }
    text[length] = '\0';
}

/* A double needs at most 17 digits, and a float 9. */
static void format_to_read_back(double number, bool is_float, char text[TKD_NUMBER_BYTES]) {
    if (!isfinite(number)) {
        snprintf(text, TKD_NUMBER_BYTES, "%s", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
        return;
    }
    for (int digits = is_float ? 7 : 15; digits <= 17; digits += 1 + is_float) {
        format_digits(number, digits, text);
        tkd_value spelled = tkd_string_value(tkd_span_of(text));
        double back;
        if (tkd_as_number(&spelled, &back) && (is_float ? (float)back : back) == number) return;
    }
}

void tkd_format_number(double number, char text[TKD_NUMBER_BYTES]) {
    format_to_read_back(number, false, text);
}

void tkd_format_float(float number, char text[TKD_NUMBER_BYTES]) {
    format_to_read_back(number, true, text);
}
