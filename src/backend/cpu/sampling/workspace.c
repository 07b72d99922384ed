#include "backend/cpu/sampling/workspace.h"

#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"

/* Places the arrays behind the struct, or with NULL only measures. A spare cache line between
 * them keeps arrays that are walked together out of each other's cache sets. */
static void *place(char *base, size_t *used, size_t size)
{
    const size_t at = lk_round_up(*used, LK_CACHE_LINE) + LK_CACHE_LINE;
    *used = at + size;
    return base ? base + at : NULL;
}

static size_t lay_out(lk_workspace *space, char *base, size_t max_vocab)
{
    const size_t chunks = lk_round_up(lk_div_up(max_vocab, LK_CHUNK), 4), n = chunks * LK_CHUNK;
    size_t used = sizeof *space;
    space->scores.copied = place(base, &used, chunks);
    space->scores.maxima = place(base, &used, chunks * LK_MAXIMA * sizeof(float));
    space->scores.raw_maxima = place(base, &used, chunks * LK_MAXIMA * sizeof(float));
    space->scores.copies = place(base, &used, n * sizeof(float));
    space->scores.tally = place(base, &used, n * sizeof(uint32_t));
    space->list.scratch.bins = place(base, &used, LK_SELECT_BINS * sizeof(uint64_t));
    space->list.scratch.keys = place(base, &used, n * sizeof(uint32_t));
    space->list.scratch.weights = place(base, &used, n * sizeof(uint64_t));
    space->list.ids = place(base, &used, n * sizeof(uint32_t));
    space->list.keys = place(base, &used, n * sizeof(uint32_t));
    space->list.weights = place(base, &used, n * sizeof(uint64_t));
    space->list.spare = place(base, &used, n * sizeof(uint32_t));
    space->scores.repeats =
        (lk_repeats){space->list.ids, space->list.keys, (float *)space->list.spare};
    return used;
}

lk_status lk_workspace_create(lk_device *device, size_t max_vocab, lk_workspace **out)
{
    const lk_kernels *kernels = device ? ((lk_cpu_device *)device)->kernels : NULL;
    if (!kernels)
        LK_TRY(lk_kernels_find(NULL, &kernels));
    lk_workspace measured;
    const size_t size = lay_out(&measured, NULL, max_vocab);
    lk_workspace *space = *out = lk_pages_alloc(size, 0);
    if (!space)
        return LK_ERR_MEMORY;
    space->size = lay_out(space, (char *)space, max_vocab);
    space->scores.kernels = kernels->scores;
    return LK_OK;
}

void lk_workspace_destroy(lk_workspace *space)
{
    if (space)
        lk_pages_free(space, space->size);
}
