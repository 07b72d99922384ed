/* A request as JSON, over some defaults. */
#include "support.h"

#include <logitkit/json_request.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lk_tokenizer *tokenizer;
    static lk_options *options;
    if (!tokenizer) {
        REQUIRE(lk_tokenizer_load(TEST_DATA "/text/bpe", &tokenizer) == LK_OK);
        REQUIRE(lk_options_create(LK_STYLE_FLAG, &options) == LK_OK);
        REQUIRE(lk_options_parse(options, "--regex", "a") == LK_OK);
        REQUIRE(lk_options_parse(options, "--ban-ids", "1,2") == LK_OK);
    }
    lk_json_request_params defaults = LK_JSON_REQUEST_PARAMS_INIT;
    defaults.options = size % 2 ? options : NULL;
    defaults.system = size % 3 ? NULL : "Be brief.";
    lk_json_request *request;
    const lk_text json = {size ? (const char *)data : "", size};
    if (succeeds(lk_json_request_parse(json, tokenizer, &defaults, &request)))
        REQUIRE(request->prompt && lk_options_check(request->options, 1) == LK_OK);
    if (request && request->id)
        REQUIRE(is_utf8(request->id, strlen(request->id)) && !strpbrk(request->id, "\r\n"));
    lk_json_request_destroy(request);
    return 0;
}
