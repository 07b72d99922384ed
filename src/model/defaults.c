#include "model/defaults.h"

#include "base/memory.h"

#include <assert.h>
#include <math.h>

lk_status lk_sequences_alloc(lk_sequences *sequences, size_t count, size_t ids)
{
    sequences->ids = lk_alloc(ids, sizeof *sequences->ids);
    sequences->lengths = lk_alloc(count, sizeof *sequences->lengths);
    sequences->count = count;
    return sequences->ids && sequences->lengths ? LK_OK : LK_ERR_MEMORY;
}

lk_status lk_defaults_alloc_biases(lk_defaults *defaults, size_t count, size_t ids,
                                   size_t suppressed)
{
    lk_sample_params *p = &defaults->sampling;
    LK_TRY(lk_sequences_alloc(&p->biased, count + suppressed, ids + suppressed));
    float *biases = lk_alloc(p->biased.count, sizeof *biases);
    if (!(p->biases = biases))
        return LK_ERR_MEMORY;
    for (size_t i = count; i < p->biased.count; i++) {
        ((uint32_t *)p->biased.lengths)[i] = 1;
        biases[i] = -INFINITY;
    }
    return LK_OK;
}

void lk_defaults_add_unsupported(lk_defaults *defaults, const char *key, unsigned modes)
{
    assert(defaults->unsupported_count < LK_MAX_UNSUPPORTED);
    defaults->unsupported[defaults->unsupported_count++] = (lk_unsupported){key, modes};
}

lk_status lk_defaults_check(const lk_defaults *defaults, const char *where)
{
    if (lk_sample_params_check(&defaults->sampling) != LK_OK)
        return lk_fail(LK_ERR_FORMAT, "%s: %s", where, lk_last_error());
    return LK_OK;
}

lk_status lk_defaults_check_mode(const lk_defaults *defaults, unsigned mode,
                                 const char *const *ignored, size_t ignored_count)
{
    for (size_t i = 0; i < defaults->unsupported_count; i++) {
        const lk_unsupported setting = defaults->unsupported[i];
        const int needs_unchosen = (setting.modes & LK_MODE_UNCHOSEN) != 0;
        if (!(setting.modes & mode & LK_MODE_ANY) ||
            (needs_unchosen && !(mode & LK_MODE_UNCHOSEN)) ||
            lk_is_listed(setting.key, ignored, ignored_count))
            continue;
        return lk_fail(LK_ERR_UNSUPPORTED, "the model's %s sets %s, which is not supported%s",
                       defaults->file, setting.key,
                       needs_unchosen ? " with its other settings" : "");
    }
    return LK_OK;
}

void lk_defaults_release(lk_defaults *defaults)
{
    const lk_sample_params *p = &defaults->sampling;
    const void *lists[] = {p->eos_ids,        p->biases,     p->biased.ids,
                           p->biased.lengths, p->banned.ids, p->banned.lengths};
    for (size_t i = 0; i < LK_COUNT(lists); i++)
        free((void *)lists[i]);
    for (size_t i = 0; i < defaults->stop_count; i++)
        free(defaults->stops[i]);
    free(defaults->stops);
}
