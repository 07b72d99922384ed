#include "runtime.h"

#include <stdio.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Parsing a large tokenizer takes over 100 MB for a moment. So it comes before the weights, and the
 * allocator is told to give that memory back. */
static lk_status open_tokenizer(const options *o, origin *from, lk_tokenizer **tokenizer)
{
    const lk_status status = load_tokenizer(o, from, true, tokenizer);
#ifdef __GLIBC__
    (void)malloc_trim(0);
#endif
    return status;
}

outcome runtime_open(runtime *r, const options *o, bool needs_tokenizer)
{
    catch_interrupt();
    r->origin.name = o->model;
    TRY(check_usage(lk_device_open(&o->device, &r->device)));
    return needs_tokenizer ? check(open_tokenizer(o, &r->origin, &r->tokenizer)) : SUCCESS;
}

/* It is the smaller one, so it comes first, and a mistake in its name shows early. */
static outcome load_draft_model(runtime *r, const options *o)
{
    origin from = {o->draft_model, NULL};
    lk_status status = r->tokenizer ? open_tokenizer(o, &from, &r->draft_tokenizer) : LK_OK;
    if (status == LK_OK || status == LK_ERR_NOT_FOUND)
        status = load_model(o, &from, r->device, &r->draft_model);
    free(from.tokenizer_path);
    return status == LK_OK || status == LK_ERR_CANCELLED ? check(status)
                                                         : fail("--draft: %s", lk_last_error());
}

outcome runtime_load(runtime *r, const options *o)
{
    char why[1024] = ""; /* only worth saying if the model loads */
    const lk_status status = r->tokenizer ? LK_OK : open_tokenizer(o, &r->origin, &r->tokenizer);
    if (status != LK_OK && status != LK_ERR_NOT_FOUND)
        (void)snprintf(why, sizeof why, "%s", lk_last_error());
    if (o->draft_model && !interrupted())
        TRY(load_draft_model(r, o));
    TRY(check(interrupted() ? LK_ERR_CANCELLED : load_model(o, &r->origin, r->device, &r->model)));
    if (*why)
        complain("going on without text: %s", why);
    return check(interrupted() ? LK_ERR_CANCELLED : LK_OK);
}

void runtime_close(runtime *r)
{
    lk_model_destroy(r->model);
    lk_tokenizer_destroy(r->tokenizer);
    lk_model_destroy(r->draft_model);
    lk_tokenizer_destroy(r->draft_tokenizer);
    free(r->origin.tokenizer_path);
    lk_device_close(r->device);
}

bool runtime_has_encoder(const runtime *r)
{
    return lk_model_get_info(r->model)->start_token >= 0;
}

void print_model(const runtime *r)
{
    const lk_model_info *info = lk_model_get_info(r->model);
    inform("\n%-10s %s, %.1fM parameters in %.0f MB, precision %s; %s\n",
           "model:", info->architecture, (double)info->parameters / 1e6,
           (double)info->weight_bytes / 1e6, info->precision == LK_PRECISION_F32 ? "f32" : "fast",
           lk_device_describe(r->device));
}

void print_rate(const char *label, size_t tokens, double seconds)
{
    inform("%-10s %zu token%s in %.2f s", label, tokens, tokens == 1 ? "" : "s", seconds);
    if (tokens && seconds > 0)
        inform(", %.1f tokens/s", (double)tokens / seconds);
    inform("\n");
}

void print_date(const char *date)
{
    if (date)
        inform("%-10s %s\n", "date:", date);
}
