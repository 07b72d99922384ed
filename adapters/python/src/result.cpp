#include "result.h"

#include <nanobind/stl/tuple.h>

Result::Result(size_t prompt, const lk_completion &c, const char *date)
    : numbers(*c.result), text(c.text, c.text_size), content(c.content.data, c.content.size),
      thoughts(c.thoughts.data, c.thoughts.size), date(date ? date : "")
{
    const lk_result &r = *c.result;
    numbers.prompt = prompt;
    if (r.message)
        error = r.message;
    if (!std::isnan(c.probability))
        probability = c.probability;
    tokens.assign(r.tokens, r.tokens + r.count);
    logprobs.assign(r.logprobs, r.logprobs + r.count);
    top_ids.assign(r.top_ids, r.top_ids + r.count * r.top_count);
    top_logprobs.assign(r.top_logprobs, r.top_logprobs + r.count * r.top_count);
    for (const lk_tool_call *call = c.calls; call < c.calls + c.call_count; call++)
        calls.emplace_back(call->id, call->name,
                           std::string(call->arguments.data, call->arguments.size), call->whole);
}

Result::Result(size_t prompt, lk_status status) : error(lk_last_error())
{
    numbers.prompt = prompt;
    numbers.status = status;
    numbers.finish = LK_FINISH_ERROR;
}

lk_status Result::status(bool names_prompt) const
{
    if (error && names_prompt)
        lk_set_error("prompt %zu: %s", numbers.prompt, error->c_str());
    else if (error)
        lk_set_error("%s", error->c_str());
    return numbers.status;
}

nb::list Result::alternatives() const
{
    nb::list all;
    for (size_t at = 0; at < top_ids.size(); at += numbers.top_count) {
        nb::list best;
        for (size_t i = at; i < at + numbers.top_count && top_ids[i] >= 0; i++)
            best.append(nb::make_tuple(top_ids[i], top_logprobs[i]));
        all.append(best);
    }
    return all;
}

nb::dict Result::fields() const
{
    static const char *const finishes[] = {"", "eos", "length", "stop", "", "error"};
    const lk_result &r = numbers;
    nb::dict fields;
    fields["prompt"] = r.prompt;
    fields["rank"] = r.rank;
    fields["text"] = text;
    fields["tokens"] = tokens;
    fields["logprobs"] = logprobs;
    fields["score"] = r.score;
    fields["total"] = r.total;
    fields["finish"] = finishes[r.finish];
    fields["seed"] = r.seed;
    fields["probability"] = probability;
    fields["error"] = error;
    fields["forced"] = r.forced != 0;
    fields["date"] = date.empty() ? nb::none() : nb::cast(date);
    fields["content"] = content;
    fields["thoughts"] = thoughts;
    fields["tool_calls"] = calls;
    fields["top_logprobs"] = r.top_count ? nb::object(alternatives()) : nb::none();
    fields["cached"] = r.cached;
    fields["passes"] = r.passes;
    return fields;
}
