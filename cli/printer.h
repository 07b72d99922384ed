/* Puts results on standard output in their order, while they are generated side by side. */
#ifndef CLI_PRINTER_H
#define CLI_PRINTER_H

#include "prompts.h"

typedef struct printer printer;

/* Without a tokenizer it prints ids. `continues`: the results go on from their prompts' text. The
 * arguments must outlive the printer, which rejects the prompts whose results fail. */
outcome printer_create(const options *o, prompts *list, const lk_tokenizer *tokenizer,
                       bool continues, printer **created);
void printer_destroy(printer *p);

/* The lk_result_fn, whose user is the printer. It also applies the stop strings, and cancels on
 * Ctrl-C or when the output is lost. */
lk_action printer_on_result(void *user, const lk_result *result);

/* Prints the results that were cut short. Fails if anything could not be printed. */
outcome printer_finish(printer *p, const lk_results *results);

#endif
