/* A request's configuration: its parameters, resolved with its options and the model's defaults,
 * and the guards that they ask for. */
#ifndef LK_COMPLETION_CONFIG_H
#define LK_COMPLETION_CONFIG_H

#include "completion/labels.h"
#include "completion/lru.h"
#include "completion/options.h"
#include "completion/reply.h"

#define LK_MAX_LISTS 2
#define LK_REPLY_MARKERS 4 /* two around thoughts, and two around a call */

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
    void *own_biases;          /* likewise */
    lk_text *own_choices;      /* those of `given`, if any may have been dropped */
    lk_text *own_banned_texts; /* those of `given`, if one had to join them */
    lk_generate_params params; /* has no guards or callbacks */
    lk_text_stream_params stream;
    /* The reply's markers that are special tokens. To the stream and the guards they are text. */
    int32_t named_ids[LK_REPLY_MARKERS];
    size_t named_count;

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

static inline bool lk_calls_tools(const lk_completer_params *p)
{
    return p->reply && p->reply->tool_count;
}

/* Whether the answer may be free text in place of calls. */
static inline bool lk_may_skip_calls(const lk_completer_params *p)
{
    return lk_calls_tools(p) && !p->reply->must_call && !p->schema.data;
}

/* How many of the guards on the text are given. More than one is an error. */
static inline int lk_guards_text(const lk_completer_params *p)
{
    return !!p->choice_count + !!p->regex.data + !!p->grammar.data +
           (p->schema.data || lk_calls_tools(p));
}

/* Whether the text is thinking from its first byte. */
static inline bool lk_starts_thinking(const lk_completer_params *p)
{
    return p->think_tokens != SIZE_MAX || p->think_end.data ||
           (p->reply && p->reply->thinking == LK_THINKING_OPENED);
}

/* Whether a guard looks after the thinking. A model that need not think ranks choices at once. */
static inline bool lk_thinks(const lk_completer_params *p)
{
    if (p->think_tokens != SIZE_MAX || p->think_end.data)
        return true;
    return p->reply && p->reply->thinking && lk_guards_text(p) &&
           (!p->choice_count || lk_starts_thinking(p));
}

/* For parameters with a reply format. */
static inline lk_span lk_think_end(const lk_completer_params *p)
{
    return p->think_end.data ? (lk_span){p->think_end.data, p->think_end.size}
                             : lk_span_of(p->reply->think_end);
}

/* Whether the text is a choice and nothing else. */
static inline bool lk_chooses(const lk_completer_params *p)
{
    return p->choice_count && !lk_thinks(p) && !p->guard_after.data;
}

/* Whether each choice has just one spelling, and is sure to be found. */
static inline bool lk_classifies(const lk_completer_params *p)
{
    return lk_chooses(p) && !p->beams;
}

/* Whether it takes lk_guard_compose(). */
static inline bool lk_composes(const lk_completer_params *p)
{
    return !lk_classifies(p) && (p->banned_text_count || lk_thinks(p) || p->guard_after.data ||
                                 lk_may_skip_calls(p) || (p->stop_count && lk_guards_text(p)));
}

/* Whether any guard reads the text, which must then be decoded as the guard saw it. */
static inline bool lk_reads_text(const lk_completer_params *p)
{
    return lk_guards_text(p) || lk_composes(p);
}

/* Whether the guard decides where a stop string may come, so that no minimum length can. */
static inline bool lk_guards_stops(const lk_completer_params *p)
{
    return p->stop_count && lk_guards_text(p) && !p->guard_after.data;
}

/* Writes the options over `fields`, and refuses those that do not go together. */
lk_status lk_options_resolve(const lk_options *o, lk_option_fields *fields);

/* The width of the beam search; 1 if there is none. */
size_t lk_choose_beams(const lk_completer_params *p, const lk_model_info *model);

/* Fills in the model's defaults for all that was not given. */
lk_status lk_config_apply_defaults(lk_text_config *c, const lk_model *model);

/* Follows that. Fails if the model's tokens cannot satisfy the guards. */
lk_status lk_config_make_guards(lk_text_config *c);
void lk_config_release_guards(lk_text_config *c);

/* Starts the guard once, on the engine's thread, so that too small a budget fails now, and not in
 * each prompt. */
lk_status lk_config_check_budget(const lk_text_config *c);

/* The guard of the tools, the schema, the grammar, the regex or the choices. */
lk_status lk_compile_guard(const lk_completer_params *p, const lk_text_guard_params *limits,
                           const lk_vocabulary *vocabulary, lk_guard **guard);

#endif
