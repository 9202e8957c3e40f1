/* The fields that become a job's prompts. */
#ifndef TOKDRAW_SERVER_PROMPTS_H
#define TOKDRAW_SERVER_PROMPTS_H

#include "engine/job.h"
#include "server/fields.h"

/* `prompt` in each of its four forms. The bytes of `suffix` are NULL if there is none. */
bool prompts_take_text(fields *from, tkd_span suffix, job *work);

/* `messages`. `format` may be NULL. */
bool prompts_take_chat(fields *from, const char *format, job *work);

#endif
