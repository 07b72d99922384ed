/* How `generate` decodes: the command line, laid over the model's defaults. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "runtime.h"

typedef struct settings {
    lk_sample_params sampling;
    lk_generate_params params; /* points to `sampling`; has no guards or callbacks */
    size_t shown;              /* the most results to print for each prompt */
    bool continues;            /* the results go on from their prompts' text */
    bool weighs;               /* they are choices, and each gets its share of the probability */
} settings;

outcome settings_resolve(settings *s, const options *o, const runtime *r);

#endif
