/* The generation defaults that a model's files give. docs/defaults.md lists the keys. */
#ifndef LK_MODEL_DEFAULTS_H
#define LK_MODEL_DEFAULTS_H

#include "format/gguf.h"
#include "format/settings.h"

#include <logitkit/generate.h>

struct lk_config;

/* Ways to choose tokens, as bits. */
enum {
    LK_MODE_GREEDY = 1,
    LK_MODE_SAMPLING = 2,
    LK_MODE_BEAMS = 4,
    LK_MODE_ANY = 7,
    LK_MODE_UNCHOSEN = 8 /* together with one of those: the caller left the choice to the model */
};

static inline unsigned lk_mode_of(size_t beams, const lk_sample_params *sampling)
{
    return beams > 1                   ? LK_MODE_BEAMS
           : sampling->temperature > 0 ? LK_MODE_SAMPLING
                                       : LK_MODE_GREEDY;
}

/* A key that the file sets and logitkit cannot honour, and the modes whose results it changes. */
typedef struct lk_unsupported {
    const char *key;
    unsigned modes;
} lk_unsupported;

#define LK_MAX_UNSUPPORTED 32 /* more than any reader knows */

typedef struct lk_defaults {
    const char *file;          /* for messages */
    lk_sample_params sampling; /* it owns the lists */
    char **stops;
    size_t stop_count;
    size_t max_tokens, max_length, beams, results;
    float length_penalty;
    lk_early_stopping early_stopping;
    int32_t bos_token; /* or -1 */
    lk_unsupported unsupported[LK_MAX_UNSUPPORTED];
    size_t unsupported_count;
} lk_defaults;

#define LK_DEFAULTS_INIT                                                                 \
    {                                                                                    \
        .sampling = LK_SAMPLE_PARAMS_INIT, .beams = 1, .results = 1, .length_penalty = 1 \
    }

/* These fill config->defaults, once the rest of `config` is read. `model` is config.json, which
 * supplies the token ids that the generation `settings` lack. */
lk_status lk_defaults_read(lk_settings *settings, const lk_settings *model,
                           struct lk_config *config);
lk_status lk_defaults_read_gguf(const lk_gguf *file, struct lk_config *config);

/* For those readers. Zeroed room for sequences with `ids` ids in all. */
lk_status lk_sequences_alloc(lk_sequences *sequences, size_t count, size_t ids);
/* The same for `biased` and `biases`, whose last `suppressed` sequences are single ids with a bias
 * of minus infinity. Unlike a ban, that also holds for an EOS. The caller writes the ids. */
lk_status lk_defaults_alloc_biases(lk_defaults *defaults, size_t count, size_t ids,
                                   size_t suppressed);
void lk_defaults_add_unsupported(lk_defaults *defaults, const char *key, unsigned modes);
lk_status lk_defaults_check(const lk_defaults *defaults, const char *where);

/* LK_ERR_UNSUPPORTED names the first key not in `ignored` that would change a result in `mode`. */
lk_status lk_defaults_check_mode(const lk_defaults *defaults, unsigned mode,
                                 const char *const *ignored, size_t ignored_count);

void lk_defaults_release(lk_defaults *defaults);

#endif
