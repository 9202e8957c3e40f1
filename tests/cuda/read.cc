/* For the shim. */
#include "read.cu"
