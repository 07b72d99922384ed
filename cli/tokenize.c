#include "commands.h"
#include "json.h"
#include "prompts.h"
#include "runtime.h"

#include <string.h>

/* Sets the text of a prompt that came as ids, and *size, as the text may hold zero bytes. */
static outcome decode(prompts *list, size_t index, const lk_tokenizer *tokenizer, size_t *size)
{
    prompt *item = &list->items[index];
    const lk_status status =
        lk_tokenizer_decode(tokenizer, item->ids, item->count, &item->text, size);
    return status == LK_ERR_ARGUMENT ? prompts_reject(list, index, lk_last_error()) : check(status);
}

static void print_line(const options *o, const prompts *list, size_t index, size_t text_size)
{
    const prompt *item = &list->items[index];
    if (o->jsonl) {
        print_json_start(output, index, item->text, item->error ? 0 : text_size, item->ids,
                         item->count);
        print_json_field(output, "date", list->date);
        print_json_field(output, "error", item->error);
        fputc('}', output);
    } else if (!o->ids.count) {
        print_ids(output, item->ids, item->count);
    } else if (!item->error) {
        fwrite(item->text, 1, text_size, output);
    }
    fputc('\n', output);
}

static outcome tokenize(prompts *list, lk_tokenizer **tokenizer, const options *o)
{
    TRY(prompts_read(list, o));
    catch_interrupt();
    origin from = {o->model, NULL};
    const lk_status status = load_tokenizer(o, &from, false, tokenizer);
    free(from.tokenizer_path);
    TRY(check(status));
    TRY(prompts_encode(list, o, *tokenizer));
    for (size_t i = 0; i < list->count; i++) {
        const prompt *item = &list->items[i];
        size_t text_size = item->text ? strlen(item->text) : 0;
        if (!item->text)
            TRY(decode(list, i, *tokenizer, &text_size));
        if (list->count > 1 || !item->error)
            print_line(o, list, i, text_size);
        TRY(interrupted() ? check(LK_ERR_CANCELLED) : flush_output());
    }
    return list->failed ? FAILURE : SUCCESS;
}

outcome run_tokenize(const options *o)
{
    prompts list = {0};
    lk_tokenizer *tokenizer = NULL;
    const outcome result = tokenize(&list, &tokenizer, o);
    lk_tokenizer_destroy(tokenizer);
    prompts_free(&list);
    return result;
}
