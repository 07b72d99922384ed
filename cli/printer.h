/* Puts results on standard output in their order, while they are generated side by side. */
#ifndef CLI_PRINTER_H
#define CLI_PRINTER_H

#include "prompts.h"
#include "settings.h"

typedef struct printer printer;

/* Without a tokenizer it prints ids. The arguments must outlive the printer, which rejects the
 * prompts whose results fail. */
outcome printer_create(const options *o, const settings *s, prompts *list,
                       const lk_tokenizer *tokenizer, printer **created);
void printer_destroy(printer *p);

/* Sets the callbacks. They also apply the stop strings, and cancel on Ctrl-C or when the output is
 * lost. */
void printer_attach(printer *p, lk_generate_params *params);

/* Prints the results that were cut short. Fails if anything could not be printed. */
outcome printer_finish(printer *p, const lk_results *results);

#endif
