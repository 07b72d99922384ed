/* The models on which the engine is tested: the tiny Llama and T5, and models of callbacks. */
#ifndef TESTS_ENGINE_SUBJECT_H
#define TESTS_ENGINE_SUBJECT_H

#include "hash_model.h"

#include <logitkit/model.h>
#include <logitkit/text_guard.h>

enum { MODEL_CONTEXT = 200 };

typedef struct subject {
    const char *name;
    const char *folder; /* of a model; NULL for callbacks */
    lk_precision precision;
    lk_quantize quantize;
    unsigned abilities; /* of callbacks */

    /* subject_load() sets the rest. */
    bool encodes, searches, reuses, has_cache;
    lk_device *device;
    lk_model *model;
    lk_text *pieces; /* each token has up to three of the letters "abc," */
    lk_vocabulary *vocabulary;
    size_t vocab; /* the ids below this are harmless in a prompt */
    size_t context;
} subject;

extern const subject llama_f32, llama_fast, t5_f32, t5_fast, feeding_callbacks, stepping_callbacks;

/* cmocka's set-up and tear-down, whose state is a subject. */
int subject_load(void **state);
int subject_unload(void **state);

/* Loads the model that a subject names. */
lk_model *subject_model(const subject *s, lk_device *device);

/* A new decoder with its engine. */
typedef struct rig {
    lk_decoder *decoder;
    lk_engine *engine;
    hash_model *callbacks; /* or NULL */
} rig;

/* Each is 0 for the default. */
typedef struct rig_limits {
    size_t cache; /* in KiB for a model, and in tokens for callbacks */
    size_t max_rows, step_tokens;
    const lk_engine_params *drafting; /* has the other parameters */
} rig_limits;

/* False if the limits are refused. The rig is to be closed either way. */
bool rig_try(const subject *s, rig_limits limits, rig *r);
rig rig_open(const subject *s, rig_limits limits);
void rig_close(rig *r);

/* Nearly fills a model's first cache with old prefixes, so that it must soon grow. Returns its
 * size. */
size_t rig_add_ballast(const rig *r);

bool engine_is_idle(const lk_engine *engine);

/* Steps until then. */
void engine_drain(lk_engine *engine);

#endif
