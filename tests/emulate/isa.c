/* Replaces the detection: every level is present. */
#include "cpu/isa.h"

unsigned lk_isa_detect(void)
{
    return ~0u;
}
