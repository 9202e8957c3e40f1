#include "text/value.h"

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

/* On x86 libc rounds as the x87 control word says, which tkd_float_mode leaves alone. Returns the
 * rounding that was in force. */
static int set_libc_rounding(int wanted) {
    int found = fegetround();
    if (found == wanted) return found;
    fesetround(wanted);
    tkd_float_mode_enter(); /* fesetround changed both units */
    return found;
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
    int host = set_libc_rounding(FE_TONEAREST);
    double nearest = strtod(number->digits, NULL);
    set_libc_rounding(host);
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
    int host = set_libc_rounding(FE_TONEAREST);
    snprintf(local, sizeof local, "%.*g", digits, number);
    set_libc_rounding(host);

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

void tkd_format_number(double number, bool is_float, char text[TKD_NUMBER_BYTES]) {
    snprintf(text, TKD_NUMBER_BYTES, "%s", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
    /* A double needs at most 17 digits, and a float 9. */
    for (int digits = is_float ? 7 : 15; isfinite(number) && digits <= 17; digits += 1 + is_float) {
        format_digits(number, digits, text);
        tkd_value spelled = tkd_string_value(tkd_span_of(text));
        double back;
        if (tkd_as_number(&spelled, &back) && (is_float ? (float)back : back) == number) return;
    }
}

const tkd_value *tkd_member(const tkd_value *object, const char *names) {
    if (object->kind != TKD_OBJECT) return NULL;
    for (size_t i = object->count; i-- > 0;) {
        if (tkd_is_among(tkd_key_at(object, i), names)) return tkd_member_at(object, i);
    }
    return NULL;
}

const tkd_value *tkd_get(const tkd_value *object, const char *key) {
    static const tkd_value absent = {.kind = TKD_NULL};
    for (size_t i = object->kind == TKD_OBJECT ? object->count : 0; i-- > 0;) {
        if (tkd_spells(tkd_key_at(object, i), key)) return tkd_member_at(object, i);
    }
    return &absent;
}

bool tkd_is_empty(const tkd_value *value) {
    return value->kind == TKD_NULL || (value->kind >= TKD_STRING && value->count == 0);
}

tkd_value tkd_unquoted(const tkd_value *value) {
    if (value->kind != TKD_STRING) return *value;
    tkd_span text = tkd_trim(tkd_text_of(value));
    tkd_value number;
    if (tkd_parse_number(text, &number)) return number;
    if (tkd_is_among(text, "true yes on")) return (tkd_value){.kind = TKD_BOOLEAN, .integer = 1};
    if (tkd_is_among(text, "false no off")) return (tkd_value){.kind = TKD_BOOLEAN};
    if (!text.length || tkd_is_among(text, "null none ~")) return (tkd_value){.kind = TKD_NULL};
    return *value;
}

bool tkd_as_number(const tkd_value *value, double *number) {
    tkd_value plain = tkd_unquoted(value);
    switch (plain.kind) {
    case TKD_INTEGER: *number = (double)plain.integer; return true;
    case TKD_UNSIGNED: *number = (double)(uint64_t)plain.integer; return true;
    case TKD_NUMBER: *number = plain.number; return !isnan(plain.number);
    default: return false;
    }
}

bool tkd_as_whole(const tkd_value *value, int64_t *whole) {
    tkd_value plain = tkd_unquoted(value);
    if (plain.kind == TKD_INTEGER) {
        *whole = plain.integer;
        return true;
    }
    /* From 2^53 up, a double may not be the number that was written. */
    if (plain.kind != TKD_NUMBER || !(fabs(plain.number) < 0x1p53)) return false;
    *whole = (int64_t)plain.number;
    return (double)*whole == plain.number;
}

bool tkd_as_boolean(const tkd_value *value, bool *truth) {
    tkd_value plain = tkd_unquoted(value);
    int64_t whole = plain.integer;
    if (plain.kind != TKD_BOOLEAN && !tkd_as_whole(&plain, &whole)) return false;
    *truth = whole == 1;
    return whole == 0 || whole == 1;
}
