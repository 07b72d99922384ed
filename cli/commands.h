#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

outcome run_generate(const options *o);
outcome run_requests(const options *o); /* generate --requests */
outcome run_chat(const options *o);
outcome run_serve(const options *o);
outcome run_score(const options *o);
outcome run_tokenize(const options *o);
outcome run_devices(const options *o);

#endif
