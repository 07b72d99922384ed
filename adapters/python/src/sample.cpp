/* sample(), verify() and top_k(). */
#include "call.h"
#include "rules.h"

/* In the order of the tuple that Python passes. */
#define PARAMETERS(X)              \
    X(seed, seeds)                 \
    SAMPLING_OPTIONS(X)            \
    X(prompt_count, prompt_counts) \
    X(position, positions)         \
    X(stream, streams)

namespace
{

bool is_number(nb::handle value)
{
    return nb::isinstance<nb::float_>(value) || nb::isinstance<nb::int_>(value);
}

/* The data of `value`, if it needs no conversion to be a value a row. Raises on a bad shape. */
const void *column_in(Call &call, nb::handle value, const char *name, Dtype dtype)
{
    if (!Array::has_dlpack(value, name))
        return nullptr;
    const Array &array = call.hold(value, name);
    if (array.ndim > 1 || (array.width != 1 && array.width != call.logits.rows))
        array.refuse_shape("a scalar, or (" + std::to_string(call.logits.rows) + ",)");
    if (array.gpu != HOST)
        array.expect_on(call.gpu);
    const bool fits = array.gpu == call.gpu && array.holds(dtype) && array.is_packed() &&
                      array.width == call.logits.rows;
    return fits ? array.data : nullptr;
}

/* Puts a scalar into `shared`, or points `column` at one value for each row. */
template <class T>
void take_parameter(Call &call, nb::handle given, const char *name, T &shared, const T *&column)
{
    if (given.is_none())
        return;
    nb::object value = nb::borrow(given);
    if (!is_number(value)) {
        column = static_cast<const T *>(column_in(call, value, name, nb::dtype<T>()));
        if (column)
            return;
        value = call_method(call.placement, INTERNED("column"), value, name,
                            name_of(nb::dtype<T>()), call.logits.rows);
    }
    if (is_number(value))
        shared = take<T>(value, name,
                         std::is_floating_point_v<T> ? "a number"
                         : sizeof(T) == 8            ? "an integer from 0 to 2^64 - 2"
                         : std::is_signed_v<T>       ? "an integer of 32 bits"
                                                     : "an integer from 0 to 2^32 - 1");
    else
        column = static_cast<const T *>(call.hold(value, name).data);
}

void check_seed(uint64_t seed)
{
    if (seed == LK_SEED_RANDOM)
        refuse(PyExc_ValueError, "seed is 2^64 - 1, or -1; expected 0 to 2^64 - 2");
}

/* The parameters of a call's rows, in the GPU's form, which serves the host too. */
struct Parameters {
    lk_sample_params shared = LK_SAMPLE_PARAMS_INIT;
    lk_cuda_params own = LK_CUDA_PARAMS_INIT;
    bool varies = false;

    Parameters(Call &call, const nb::tuple &values, nb::handle top_k_exact, nb::handle history);
    Parameters(const Parameters &) = delete;

    /* Calls draw(params, count) with one entry for all rows, or one for each. */
    template <class Draw> void run_on_host(size_t rows, const char *noun, Draw draw) const;
    /* Checks them, and seeds the rows that lack a seed. */
    void prepare_for_gpu(Call &call, bool capturing);
};

Parameters::Parameters(Call &call, const nb::tuple &values, nb::handle top_k_exact,
                       nb::handle history)
{
    own.shared = &shared;
    shared.top_k_exact = bool(nb::bool_(top_k_exact));
    size_t at = 0;
#define X(field, array)                                                  \
    take_parameter(call, values[at++], #field, shared.field, own.array); \
    varies |= own.array != nullptr;
    PARAMETERS(X)
#undef X
    if (!own.seeds && !values[0].is_none())
        check_seed(shared.seed);
    if (!history.is_none()) {
        const Array &seen = call.table(history, "history", nb::dtype<int32_t>());
        shared.history = static_cast<const int32_t *>(seen.data);
        shared.history_count = seen.width;
        own.history_stride = size_t(seen.stride);
        varies |= own.history_stride != 0;
    }
}

template <class Draw> void Parameters::run_on_host(size_t rows, const char *noun, Draw draw) const
{
    std::vector<lk_sample_params> each(varies ? rows : 0, shared);
    for (size_t row = 0; row < each.size(); row++) {
#define X(field, array) \
    if (own.array)      \
        each[row].field = own.array[row];
        PARAMETERS(X)
#undef X
        if (own.history_stride)
            each[row].history += row * own.history_stride;
        if (own.seeds)
            check_seed(own.seeds[row]);
    }
    /* As on a GPU, a row with nothing to choose is no exception. But it may hide one. */
    const lk_status status = draw(varies ? each.data() : &shared, varies ? rows : 1);
    if (status != LK_ERR_EMPTY)
        return check(status);
    for (size_t row = 0; row < each.size(); row++)
        if (lk_sample_params_check(&each[row]) != LK_OK)
            refuse(PyExc_ValueError, "%s %zu: %s", noun, row, lk_last_error());
}

void Parameters::prepare_for_gpu(Call &call, bool capturing)
{
    check(lk_sample_params_check(&shared));
    const bool draws = own.temperatures || shared.temperature > 0,
               seeded = own.seeds || shared.seed != LK_SEED_RANDOM;
    if (draws && capturing && !(seeded && own.positions))
        refuse(PyExc_ValueError, "in a CUDA graph, sampling needs a seed, and a position that is a "
                                 "tensor on the GPU; else every replay has the same random bits");
    if (draws && !seeded) {
        const nb::tuple fresh =
            nb::cast<nb::tuple>(call_method(call.placement, INTERNED("entropy"), call.logits.rows));
        shared.seed = nb::cast<uint64_t>(fresh[0]);
        own.streams = static_cast<const uint32_t *>(call.hold(fresh[1], "stream").data);
    }
}

nb::object sample(nb::handle placement, nb::handle logits, const nb::tuple &values,
                  nb::handle top_k_exact, nb::handle history, nb::handle mask, nb::handle bias,
                  nb::handle ids, nb::handle vocab, nb::object tokens, nb::object logprobs,
                  nb::object kept)
{
    Call call(placement);
    call.take_logits(logits, mask, bias, ids, vocab);
    Parameters parameters(call, values, top_k_exact, history);

    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    out.tokens = call.output<int32_t>(tokens, "out");
    if (!logprobs.is_none())
        out.logprobs = call.output<float>(logprobs, "logprobs");
    if (!kept.is_none()) {
        out.kept_capacity = Array(kept, "kept").width;
        out.kept_ids = call.output<int32_t>(kept, "kept", out.kept_capacity);
    }
    if (call.logits.rows && call.gpu == HOST) {
        parameters.run_on_host(call.logits.rows, "row", [&](auto *params, size_t count) {
            return call.on_host([&](lk_sampler *sampler) {
                return lk_sample_batch(sampler, &call.logits, params, count, &out);
            });
        });
    } else if (call.logits.rows) {
        const lk_cuda_queue queue = call.queue();
        parameters.prepare_for_gpu(call, call.capturing);
        check(lk_cuda_sample_batch(&queue, &call.logits, &parameters.own, &out));
    }
    return tokens;
}

/* A list of 32-bit integers on the call's device. */
const Array &list_in(Call &call, nb::handle value, const char *name)
{
    if (Array(value, name).ndim != 1)
        call.hold(value, name).refuse_shape("one dimension");
    return call.table(value, name, nb::dtype<int32_t>());
}

nb::tuple verify(nb::handle placement, nb::handle logits, nb::handle inputs, nb::handle starts,
                 nb::handle eos, const nb::tuple &values, nb::handle top_k_exact,
                 nb::handle history, nb::handle mask, nb::handle bias, nb::handle ids,
                 nb::handle vocab, nb::object logprobs)
{
    Call call(placement), each(placement); /* the rows of `each` are the sequences */
    call.take_logits(logits, mask, bias, ids, vocab);
    const size_t rows = call.logits.rows;
    if (!call.batched)
        Array(logits, "logits").refuse_shape("(rows, vocab)");
    lk_drafts drafts = LK_DRAFTS_INIT;
    const Array &fed = list_in(call, inputs, "inputs");
    if (fed.width != rows)
        fed.refuse_shape("(" + std::to_string(rows) + ",)");
    drafts.inputs = static_cast<const int32_t *>(fed.data);
    const Array &bounds = list_in(call, starts, "starts");
    if (bounds.width < (rows ? 2 : 1))
        bounds.refuse_shape("one start for each sequence, and the end of the last");
    drafts.starts = static_cast<const uint32_t *>(bounds.data);
    drafts.sequences = each.logits.rows = bounds.width - 1;

    Parameters parameters(each, values, top_k_exact, history);
    if (!eos.is_none()) {
        const Array &ends = list_in(call, eos, "eos");
        parameters.shared.eos_ids = static_cast<const int32_t *>(ends.data);
        parameters.shared.eos_count = ends.width;
    }
    nb::object tokens = nb::none(), counts = nb::none();
    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    out.tokens = call.output<int32_t>(tokens, "tokens");
    if (!logprobs.is_none())
        out.logprobs = call.output<float>(logprobs, "logprobs");
    auto *counted = reinterpret_cast<uint32_t *>(each.output<int32_t>(counts, "counts"));

    if (!rows) {
        counts.attr("__setitem__")(nb::ellipsis(), 0);
    } else if (call.gpu == HOST) {
        parameters.run_on_host(drafts.sequences, "sequence", [&](auto *params, size_t count) {
            return call.on_host([&](lk_sampler *sampler) {
                return lk_verify(sampler, &call.logits, &drafts, params, count, &out, counted);
            });
        });
    } else {
        size_t size;
        check(lk_cuda_verify_workspace_size(
            nb::cast<Device &>(placement.attr(INTERNED("device"))).get(), drafts.sequences, rows,
            call.logits.vocab, parameters.shared.history_count, &size));
        const lk_cuda_queue queue = call.queue(size);
        parameters.prepare_for_gpu(each, call.capturing);
        check(lk_cuda_verify(&queue, &call.logits, &drafts, &parameters.own, &out, counted));
    }
    return nb::make_tuple(tokens, counts);
}

nb::tuple top_k(nb::handle placement, nb::handle logits, nb::handle k, nb::handle mask,
                nb::handle bias)
{
    Call call(placement);
    call.take_logits(logits, mask, bias, nb::none(), nb::none());
    lk_topk_output out = LK_TOPK_OUTPUT_INIT;
    out.k = take<size_t>(k, "k", "a positive integer");
    if (out.k < 1 || out.k > LK_MAX_TOP)
        refuse(PyExc_ValueError, "k is %zu; expected 1 to %d", out.k, LK_MAX_TOP);
    nb::object ids = nb::none(), values = nb::none(), best_raw = nb::none();
    out.ids = call.output<int32_t>(ids, "ids", out.k);
    out.values = call.output<float>(values, "values", out.k);
    out.best_raw = call.output<int32_t>(best_raw, "best_raw");
    if (call.logits.rows && call.gpu == HOST) {
        check(call.on_host([&](lk_sampler *s) { return lk_topk(s, &call.logits, &out); }));
    } else if (call.logits.rows) {
        const lk_cuda_queue queue = call.queue();
        check(lk_cuda_topk(&queue, &call.logits, &out));
    }
    return nb::make_tuple(ids, values, best_raw);
}

} // namespace

void bind_sample(nb::module_ &m)
{
    const auto any = nb::arg().none();
    m.def("sample", sample, any, any, any, any, any, any, any, any, any, any, any, any);
    m.def("verify", verify, any, any, any, any, any, any, any, any, any, any, any, any, any);
    m.def("top_k", top_k, any, any, any, any, any);
}
