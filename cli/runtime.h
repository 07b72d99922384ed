/* What the commands that run a model hold. */
#ifndef CLI_RUNTIME_H
#define CLI_RUNTIME_H

#include "options.h"

#include <logitkit/tokenizer.h>

/* Where a model is read from. */
typedef struct origin {
    const char *name;
    char *tokenizer_path; /* once that is loaded; free() it. The weights must be of its commit */
} origin;

typedef struct runtime {
    lk_device *device;
    lk_tokenizer *tokenizer; /* NULL if the command can do without, and the model has none */
    lk_model *model;
    origin origin;
    lk_tokenizer *draft_tokenizer; /* or NULL */
    lk_model *draft_model;         /* or NULL */
} runtime;

/* These show progress, and Ctrl-C cancels them. If the model follows, the first refuses one that
 * cannot run, and takes a commit that has both. */
lk_status load_tokenizer(const options *o, origin *from, bool model_follows,
                         lk_tokenizer **tokenizer);
lk_status load_model(const options *o, const origin *from, lk_device *device, lk_model **model);

/* The cheap steps, after which a mistake in the input can show before the weights are fetched.
 * `r` starts zeroed. Call runtime_close() whatever the outcome. */
outcome runtime_open(runtime *r, const options *o, bool needs_tokenizer);
outcome runtime_load(runtime *r, const options *o);
void runtime_close(runtime *r);

bool runtime_has_encoder(const runtime *r);

/* The lines of a summary, on standard error. */
void print_model(const runtime *r);
void print_rate(const char *label, size_t tokens, double seconds);
void print_date(const char *date); /* nothing for NULL */

#endif
