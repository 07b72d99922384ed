/* Fetching and loading, with a progress bar on standard error. Ctrl-C cancels these calls. */
#ifndef CLI_LOAD_H
#define CLI_LOAD_H

#include "options.h"

#include <logitkit/tokenizer.h>

lk_status load_tokenizer(const options *o, lk_tokenizer **tokenizer);
lk_status load_model(const options *o, lk_device *device, lk_model **model);

#endif
