/* The per-stage trace. It replays the step slowly on its own, so sampling pays nothing for it. */
#ifndef TKD_CPU_TRACE_H
#define TKD_CPU_TRACE_H

#include "cpu/prepare.h"

/* Calls the request's trace for the input and each rule that is on, as far as the row survives. */
tokdraw_status tkd_trace(const tkd_cpu_job *job);

#endif
