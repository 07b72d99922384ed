/* SmolLM2-135M-Instruct from the hub, or the chat model that CHAT_MODEL names. */
#ifndef BENCH_REAL_MODEL_H
#define BENCH_REAL_MODEL_H

#include <stdbool.h>
#include <stddef.h>

#ifdef BENCH_REAL_MODEL

/* For free(). NULL, with a line that says those cases are skipped, if it cannot be had. */
char *real_model_path(const char *cases);

/* Of the rows of logits from which the model samples a story, that of the median entropy or of the
 * greatest. They are recorded once. NULL as above, with a `vocab` of 0. */
const float *real_model_row(bool widest, size_t *vocab);

#else

static inline const float *real_model_row(bool widest, size_t *vocab)
{
    (void)widest;
    *vocab = 0;
    return NULL;
}

#endif

#endif
