/* Short ways to give settings and see what they became. In every string here, a single quote stands
 * for a double one. */
#ifndef TESTS_SUPPORT_PARAMS_H
#define TESTS_SUPPORT_PARAMS_H

#include "params/settings.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The text with its quotes changed. It lasts until the next call. */
const char *requoted(const char *text);

tokdraw_status set_members(tokdraw_params *params, const char *json, tokdraw_error *error);
tokdraw_status load_text(tokdraw_params *params, const char *file_name, const char *text,
                         tokdraw_error *error);

/* Fails the test if the settings are refused. */
tokdraw_params *params_of(const char *dialect, const char *json);

/* Compiles against ten tokens: 0 and 4 are newlines, and 9 is the end token. */
tokdraw_status compile_for_ten(const tokdraw_params *params, bool with_texts,
                               tkd_settings *settings, tokdraw_error *error);

/* Every field as " name=value", from the list of parameters. The caller frees it. */
char *dump_settings(const tkd_settings *settings);

/* One member of the report, as it is written there. It lasts until the next call. */
const char *reported(tokdraw_params *params, const char *member);

/* `plain` is the report's params without braces, `order` or a temperature of 1. `stages` are those
 * that run, separated by spaces; NULL for any. */
void expect_meaning(tokdraw_params *params, const char *plain, const char *stages);

/* Expects one warning for each of the "|"-separated parts, which it contains. NULL for none. */
void expect_warnings(tokdraw_params *params, const char *parts);

/* Expects each of the "|"-separated parts in the text. */
void expect_parts(const char *text, const char *parts);

/* Expects the settings to be refused, when they are set or when they are compiled. */
void expect_refusal(const char *dialect, const char *json, const char *message_parts);

#endif
