/* A request's configuration: its parameters, resolved with its options and the model's defaults,
 * and the guards that they ask for. */
#ifndef LK_COMPLETION_CONFIG_H
#define LK_COMPLETION_CONFIG_H

#include "completion/labels.h"
#include "completion/lru.h"
#include "completion/options.h"

#define LK_MAX_LISTS 2

typedef lk_guard *lk_guard_set[LK_MAX_LISTS + 1]; /* the lists, then any guard on the text */

typedef struct lk_text_config {
    lk_completer_params given; /* with the options written over it, as are the next three */
    lk_text_guard_params text_guard;
    const uint64_t *seeds;
    size_t seed_count;
    const lk_model_info *model;
    const lk_tokenizer *tokenizer; /* or NULL */

    lk_completer_info info;
    lk_sample_params sampling;
    int32_t *own_eos_ids;      /* those of `sampling`, if any had to join them */
    lk_generate_params params; /* has no guards or callbacks */
    lk_text_stream_params stream;

    /* Each prompt runs once for each part, under that part's guards. There is one part, unless
     * there are more labels than one search can hold. */
    size_t parts;
    lk_guard_set *guards; /* [parts] */
    lk_guard *lists[LK_MAX_LISTS];
    size_t list_count;

    lk_lru *cache;
    lk_lru_entry *cached;            /* what was taken last, which holds all that it is built on */
    const lk_vocabulary *vocabulary; /* the cache's */
} lk_text_config;

/* The model, the tokenizer and the cache must outlive it. */
lk_status lk_config_create(const lk_model *model, const lk_tokenizer *tokenizer, lk_lru *cache,
                           const lk_completer_params *params, lk_text_config **config);
void lk_config_destroy(lk_text_config *config);

static inline bool lk_guards_text(const lk_completer_params *p)
{
    return p->choice_count || p->regex.data || p->schema.data;
}

/* Whether each choice has just one spelling, and is sure to be found. */
static inline bool lk_classifies(const lk_completer_params *p)
{
    return p->choice_count && !p->beams;
}

/* Writes the options over `fields`, and refuses those that do not go together. */
lk_status lk_options_resolve(const lk_options *o, lk_option_fields *fields);

/* The width of the beam search; 1 if there is none. */
size_t lk_choose_beams(const lk_completer_params *p, const lk_model_info *model);

/* Fills in the model's defaults for all that was not given. */
lk_status lk_config_apply_defaults(lk_text_config *c, const lk_model *model);

/* Follows that. Fails if the model's tokens cannot satisfy the guards within the limit. */
lk_status lk_config_make_guards(lk_text_config *c);
void lk_config_release_guards(lk_text_config *c);

/* The guard of the schema, the regex or the choices. */
lk_status lk_compile_guard(const lk_completer_params *p, const lk_text_guard_params *limits,
                           const lk_vocabulary *vocabulary, lk_guard **guard);

#endif
