/* What `generate` does before its first prompt and after its last, whatever its input. */
#ifndef CLI_SETUP_H
#define CLI_SETUP_H

#include "runtime.h"

#include <logitkit/text_engine.h>

/* Reads the files that the generation options name, and checks their pattern without a model. */
outcome prepare_options(const options *o);

outcome open_engine(const runtime *r, const options *o, lk_text_engine **engine);

/* Adds a request with the command line's options. `params` brings the callbacks, and any reply
 * format, and options that hold the command line's. */
outcome add_request(lk_text_engine *engine, const options *o, lk_completer_params params,
                    const lk_prompt *inputs, size_t count, lk_text_request **request);

/* The lines of the summary on the model and the tokens. */
void print_work(const runtime *r, lk_text_engine *engine);

#endif
