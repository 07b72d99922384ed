/* Finding a model by path or by its name on the Hugging Face hub. Link liblogitkit-model. */
#ifndef LOGITKIT_HUB_H
#define LOGITKIT_HUB_H

#include "base.h"

LK_BEGIN_DECLS

#define LK_HUB_WEIGHTS 1u   /* the configuration and the weights */
#define LK_HUB_TOKENIZER 2u /* the tokenizer and the chat template */

typedef struct lk_hub_params {
    size_t size;
    uint64_t parts;              /* of LK_HUB_ bits: what must be there afterwards */
    lk_progress_fn *on_progress; /* or NULL */
    void *user;
} lk_hub_params;

#define LK_HUB_PARAMS_INIT                                                   \
    {                                                                        \
        sizeof(lk_hub_params), LK_HUB_WEIGHTS | LK_HUB_TOKENIZER, NULL, NULL \
    }

/* Sets *path to where the model `name` is on disk; free() it. An existing path is returned as it
 * is. Otherwise `name` is "owner/model": the hub's cache is searched first, and what it lacks is
 * downloaded into it. `params` may be NULL. */
LK_API lk_status lk_hub_resolve(const char *name, const lk_hub_params *params, char **path);

LK_END_DECLS
#endif
